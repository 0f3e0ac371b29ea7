#pragma once

// Reading a model's arguments. Each function throws `std::invalid_argument`, with a message that says what to send.

#include <cofferdam/tools.hpp>

namespace cofferdam::tools {

class argument_reader {
public:
    /// Refuses any property but `known`.
    argument_reader(const boost::json::object& given, std::initializer_list<std::string_view> known);

    [[nodiscard]] std::string text(std::string_view name) const;
    /// Null counts as absent.
    [[nodiscard]] std::optional<double> number(std::string_view name) const;
    [[nodiscard]] std::optional<std::uint64_t> count(std::string_view name) const;
    [[nodiscard]] bool flag(std::string_view name) const;

private:
    const boost::json::object& given_;
};

} // namespace cofferdam::tools
