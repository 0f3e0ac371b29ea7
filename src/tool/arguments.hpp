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

private:
    const boost::json::object& given_;
};

/// `model`, with the fields of `call` that are not empty.
request::settings in_context(request::settings model, std::string tool_name, context call);

} // namespace cofferdam::tools
