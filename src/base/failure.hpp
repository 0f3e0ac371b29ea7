#pragma once

#include <cofferdam/error.hpp>

#include <exception>
#include <stdexcept>
#include <string>

namespace cofferdam {

/// An error on its way to a handler. It never leaves the library.
class failure : public std::runtime_error {
public:
    failure(error_code code, const std::string& cause) : std::runtime_error(cause), code_(code) {}

    /// `thrown` as a failure; one of another type gets the code `otherwise`.
    static failure from(const std::exception& thrown, errc otherwise) {
        const auto* known = dynamic_cast<const failure*>(&thrown);
        return known != nullptr ? *known : failure{otherwise, thrown.what()};
    }

    [[nodiscard]] error_code code() const noexcept { return code_; }

private:
    error_code code_;
};

} // namespace cofferdam
