#include "tool/arguments.hpp"

#include "base/json.hpp"
#include "base/text.hpp"

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/json/parse.hpp>

#include <algorithm>
#include <stdexcept>

namespace cofferdam::tools {
namespace {

[[noreturn]] void refuse_type(std::string_view name, const std::string& expected, const boost::json::value& value) {
    const std::string kind = value.is_number() ? "number" : to_string(value.kind());
    throw std::invalid_argument{"The property " + quote(name) + " must be " + expected + "; it was given as " + kind +
                                '.'};
}

/// Returns the value that a string spells, such as 5000 for "5000" and true for "True", or else `value` itself. Some
/// clients put every argument in quotes, and send an empty string for one that is left out.
boost::json::value unquoted(const boost::json::value& value) {
    if (!value.is_string() || value.get_string().size() > 64) {
        return value;
    }
    const auto text = boost::algorithm::to_lower_copy(one_line(text_of(value)), std::locale::classic());
    boost::system::error_code not_json;
    const auto spelled = boost::json::parse(text.empty() ? "null" : text, not_json);
    return not_json || spelled.is_structured() ? value : spelled;
}

} // namespace

argument_reader::argument_reader(const boost::json::object& arguments,
                                 const std::vector<std::string_view>& allowed_names)
    : arguments_(arguments) {
    for (const auto& [name, value] : arguments) {
        if (std::ranges::count(allowed_names, std::string_view{name}) == 0) {
            throw std::invalid_argument{"There is no property " + quote(name.substr(0, 100)) +
                                        ". The properties are: " + join(allowed_names) + '.'};
        }
    }
}

std::string argument_reader::text(std::string_view name) const {
    const auto& value = member(arguments_, name);
    if (value.is_null()) {
        throw std::invalid_argument{"The property " + quote(name) + " is required, as a string."};
    }
    if (!value.is_string()) {
        refuse_type(name, "a string", value);
    }
    return text_of(value);
}

std::string argument_reader::optional_text(std::string_view name) const {
    return member(arguments_, name).is_null() ? "" : text(name);
}

std::optional<double> argument_reader::number(std::string_view name) const {
    const auto value = unquoted(member(arguments_, name));
    if (!value.is_number() && !value.is_null()) {
        refuse_type(name, "a number, with no unit", value);
    }
    return value.is_null() ? std::nullopt : std::optional{value.to_number<double>()};
}

std::optional<std::uint64_t> argument_reader::count(std::string_view name) const {
    const auto value = number(name);
    if (value.value_or(0) < 0) {
        throw std::invalid_argument{"The property " + quote(name) + " must be 0 or more."};
    }
    return value ? std::optional{static_cast<std::uint64_t>(std::min(*value, 1e18))} : std::nullopt;
}

bool argument_reader::flag(std::string_view name) const {
    const auto value = unquoted(member(arguments_, name));
    if (!value.is_bool() && !value.is_null()) {
        refuse_type(name, "true or false", value);
    }
    return value == true;
}

} // namespace cofferdam::tools
