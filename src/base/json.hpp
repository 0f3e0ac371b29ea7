#pragma once

// Lenient reading of JSON: what is missing or of another type reads as empty.

#include <boost/json/parse.hpp>
#include <boost/json/value.hpp>

#include <span>
#include <string>
#include <string_view>

namespace cofferdam {

/// Parses `text`, and returns null if it is not JSON.
inline boost::json::value parse_json(std::string_view text) {
    boost::system::error_code malformed;
    return boost::json::parse(text, malformed);
}

inline const boost::json::value& member(const boost::json::object& object, std::string_view key) {
    static const boost::json::value null;
    const auto* found = object.if_contains(key);
    return found != nullptr ? *found : null;
}

inline const boost::json::value& member(const boost::json::value& object, std::string_view key) {
    static const boost::json::object none;
    return member(object.is_object() ? object.get_object() : none, key);
}

inline std::span<const boost::json::value> items(const boost::json::value& array) {
    return array.is_array() ? std::span{array.get_array().data(), array.get_array().size()}
                            : std::span<const boost::json::value>{};
}

inline std::string text_of(const boost::json::value& text) {
    return text.is_string() ? std::string{text.get_string()} : std::string{};
}

} // namespace cofferdam
