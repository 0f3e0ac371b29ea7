#include "request/field_values.hpp"

#include "base/encoding.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>

namespace cofferdam {
namespace {

[[noreturn]] void reject_value(std::string_view name, const std::string& expected) {
    throw std::invalid_argument{std::string{name} + " must be " + expected};
}

/// Returns `value` if it is a whole number from `min` to `max`, however it is written.
std::optional<std::int64_t> whole_number(const boost::json::value& value, std::int64_t min, std::int64_t max) {
    boost::system::error_code not_whole;
    const auto number = value.to_number<std::int64_t>(not_whole);
    return not_whole || number < min || number > max ? std::nullopt : std::optional{number};
}

template <class Item>
std::map<std::string, Item> read_map(const boost::json::value& value, std::string_view name,
                                     Item (*read_item)(const boost::json::value&, std::string_view)) {
    if (!value.is_object()) {
        reject_value(name, "an object");
    }
    std::map<std::string, Item> entries;
    for (const auto& [key, item] : value.get_object()) {
        entries.insert_or_assign(std::string{key},
                                 read_item(item, "the value of " + std::string{name} + ' ' + quote(key)));
    }
    return entries;
}

std::string read_base64(const boost::json::value& value, std::string_view name) {
    auto bytes = from_base64(read_text(value, name));
    if (!bytes) {
        throw std::invalid_argument{std::string{name} + " is not base64"};
    }
    return *std::move(bytes);
}

} // namespace

std::string read_text(const boost::json::value& value, std::string_view name) {
    if (!value.is_string()) {
        reject_value(name, "a string");
    }
    return text_of(value);
}

std::string read_name(const boost::json::value& value, std::string_view name) {
    auto text = read_text(value, name);
    if (text.empty()) {
        reject_value(name, "a name, and is empty");
    }
    return text;
}

std::string read_bytes(const boost::json::value& value, std::string_view name) {
    return name.ends_with("_base64") ? read_base64(value, name) : read_text(value, name);
}

std::vector<std::string> read_texts(const boost::json::value& value, std::string_view name) {
    if (!value.is_array()) {
        reject_value(name, "an array of strings");
    }
    const auto item_name = "each item of " + std::string{name};
    std::vector<std::string> texts;
    for (const auto& item : value.get_array()) {
        texts.push_back(read_text(item, item_name));
    }
    return texts;
}

std::map<std::string, std::string> read_text_map(const boost::json::value& value, std::string_view name) {
    return read_map(value, name, name.ends_with("_base64") ? read_base64 : read_text);
}

std::filesystem::perms read_mode(const boost::json::value& value, std::string_view name) {
    const auto text = text_of(value);
    const auto digits = text.substr(text.size() == 4 && text.front() == '0' ? 1 : 0);
    if (digits.size() != 3 || digits.find_first_not_of("01234567") != std::string::npos) {
        reject_value(name, R"(three octal digits, such as "755")");
    }
    return static_cast<std::filesystem::perms>(std::stoi(digits, nullptr, 8));
}

std::map<std::string, std::filesystem::perms> read_mode_map(const boost::json::value& value, std::string_view name) {
    return read_map(value, name, read_mode);
}

std::vector<std::pair<std::string, std::string>> read_copies(const boost::json::value& value, std::string_view name) {
    constexpr const char* expected = R"(an array of objects such as {"from": PATH, "to": FOLDER})";
    if (!value.is_array()) {
        reject_value(name, expected);
    }
    std::vector<std::pair<std::string, std::string>> copies;
    for (const auto& item : value.get_array()) {
        const auto& [from, to] = copies.emplace_back(text_of(member(item, "from")), text_of(member(item, "to")));
        if (from.empty() || to.empty() || item.get_object().size() != 2) {
            reject_value(name, expected);
        }
    }
    return copies;
}

bool read_flag(const boost::json::value& value, std::string_view name) {
    if (!value.is_bool()) {
        reject_value(name, "true or false");
    }
    return value.get_bool();
}

int read_integer(const boost::json::value& value, std::string_view name) {
    using range = std::numeric_limits<int>;
    const auto number = whole_number(value, range::min(), range::max());
    if (!number) {
        reject_value(name,
                     "a whole number from " + std::to_string(range::min()) + " to " + std::to_string(range::max()));
    }
    return static_cast<int>(*number);
}

std::uint64_t read_count(const boost::json::value& value, std::string_view name) {
    const auto number = whole_number(value, 0, largest_quantity);
    if (!number) {
        reject_value(name, "a whole number from 0 to " + std::to_string(largest_quantity));
    }
    return static_cast<std::uint64_t>(*number);
}

double read_positive_number(const boost::json::value& value, std::string_view name) {
    const double number = value.is_number() ? value.to_number<double>() : 0;
    if (number <= 0 || number > static_cast<double>(largest_quantity)) {
        reject_value(name, "a number above 0 and at most " + std::to_string(largest_quantity));
    }
    return number;
}

std::uint64_t read_size(const boost::json::value& value, std::string_view name) {
    if (value.is_number()) {
        return read_count(value, name);
    }
    if (!value.is_string()) {
        reject_value(name, R"(a number of bytes, or a size such as "512m")");
    }
    try {
        return parse_size(value.get_string());
    } catch (const std::invalid_argument& thrown) {
        throw std::invalid_argument{std::string{name} + ": " + thrown.what()};
    }
}

std::chrono::milliseconds read_milliseconds(const boost::json::value& value, std::string_view name) {
    return std::chrono::milliseconds{read_count(value, name)};
}

std::chrono::milliseconds read_time_limit(const boost::json::value& value, std::string_view name) {
    if (!value.is_number()) {
        reject_value(name, "a number");
    }
    return std::chrono::milliseconds{std::llround(std::ceil(std::clamp(value.to_number<double>(), -1e18, 1e18)))};
}

} // namespace cofferdam
