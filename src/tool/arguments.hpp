#pragma once

#include <boost/json/object.hpp>

#include <optional>
#include <string>
#include <vector>

namespace cofferdam::tools {

/// Reads the arguments of a tool call. Each function throws `std::invalid_argument` for a bad argument, with a message
/// that tells the language model what to send. A property that is null counts as absent, and a number or a
/// boolean may be in quotes.
class argument_reader {
public:
    /// Rejects any property that is not in `allowed_names`. `arguments` must outlive this object.
    argument_reader(const boost::json::object& arguments, const std::vector<std::string_view>& allowed_names);

    /// Returns a required string.
    [[nodiscard]] std::string text(std::string_view name) const;
    /// Returns an empty string if the property is absent.
    [[nodiscard]] std::string optional_text(std::string_view name) const;
    [[nodiscard]] std::optional<double> number(std::string_view name) const;
    /// Returns a number that must not be negative, rounded down.
    [[nodiscard]] std::optional<std::uint64_t> count(std::string_view name) const;
    /// Returns false if the property is absent.
    [[nodiscard]] bool flag(std::string_view name) const;

private:
    const boost::json::object& arguments_;
};

} // namespace cofferdam::tools
