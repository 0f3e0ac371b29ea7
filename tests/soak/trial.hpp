#pragma once

#include <cofferdam/error.hpp>
#include <cofferdam/request.hpp>
#include <cofferdam/result.hpp>

#include <random>

namespace soak {

/// One run, with a nonce of its own, and what must come of it.
class trial {
public:
    enum class kind { success, timeout, cancellation, flood, out_of_memory, hostile };

    /// Under `clean`, half of the trials are Python.
    trial(std::mt19937_64& random, std::size_t tenants, cofferdam::isolation mode);

    [[nodiscard]] std::string_view name() const;
    [[nodiscard]] cofferdam::request request() const;
    /// When to cancel it, if at all.
    [[nodiscard]] std::optional<std::chrono::microseconds> cancel_after() const;
    /// Empty if the result is the right one.
    [[nodiscard]] std::string fault_in(cofferdam::error_code error, const cofferdam::result& actual) const;

private:
    [[nodiscard]] bool is_right(cofferdam::error_code error, const cofferdam::result& actual) const;
    [[nodiscard]] std::string script() const;
    [[nodiscard]] std::string python_source() const;
    /// Returns a script that leaves something for the next run.
    [[nodiscard]] std::string attack() const;

    cofferdam::isolation mode_;
    kind kind_;
    std::string tenant_;
    std::uint64_t number_;
    std::string nonce_;
    bool is_python_;
};

} // namespace soak
