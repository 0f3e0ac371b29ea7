#pragma once

#include <utility>

namespace cofferdam {

/// Calls `action` when its scope ends, also by an exception.
template <class Action>
class scope_exit {
public:
    explicit scope_exit(Action action) : action_(std::move(action)) {}
    scope_exit(const scope_exit&) = delete;
    scope_exit& operator=(const scope_exit&) = delete;
    ~scope_exit() { action_(); }

private:
    Action action_;
};

} // namespace cofferdam
