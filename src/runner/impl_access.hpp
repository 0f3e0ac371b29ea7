#pragma once

#include <cofferdam/runner.hpp>

namespace cofferdam::detail {

/// Gives library code access to the private state of the public handle classes.
struct impl_access {
    static const std::shared_ptr<runner_impl>& impl_of(const runner& handle) { return handle.state_; }
    static const std::shared_ptr<sandbox_impl>& impl_of(const sandbox& handle) { return handle.state_; }

    /// Calls a handle's private constructor.
    template <class Handle, class... Arguments>
    static Handle make(Arguments... arguments) {
        return Handle{std::move(arguments)...};
    }
};

} // namespace cofferdam::detail
