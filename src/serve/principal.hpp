#pragma once

#include "request/trust.hpp"

namespace cofferdam::serve {

/// What a client may do besides running requests within its bounds.
enum class privilege {
    defaults,       ///< Giving its session default settings.
    longer_sandbox, ///< Raising a sandbox's limits of time.
    other_user,     ///< File operations as another user than the default one.
    administration, ///< The host's files and ports, the store, and the engine's images and networks.
};

/// Thrown for a valid call that the client has no right to make.
class forbidden : public std::invalid_argument {
public:
    using std::invalid_argument::invalid_argument;
};

/// Decides what a client may ask for. Its functions refuse by throwing `std::invalid_argument`.
class principal {
public:
    virtual ~principal() = default;

    /// Refuses settings that go beyond the client's bounds.
    virtual void check(const request::settings& asked) const = 0;
    /// Refuses the method or the field `what`, unless the client has the privilege.
    virtual void require(privilege needed, std::string_view what) const = 0;
};

/// The client on the standard streams. It may do anything if it is trusted, and is otherwise held to the options.
class local_principal final : public principal {
public:
    local_principal(request options, bool trusted) : options_(std::move(options)), trusted_(trusted) {}

    void check(const request::settings& asked) const override {
        if (!trusted_) {
            trust::require_within(asked, options_.values());
        }
    }

    void require(privilege /*needed*/, std::string_view what) const override {
        if (!trusted_) {
            throw trust::needed_for(what);
        }
    }

private:
    request options_;
    bool trusted_;
};

} // namespace cofferdam::serve
