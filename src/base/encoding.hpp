#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace cofferdam {

/// `bytes` with U+FFFD in place of each ill-formed sequence; nothing if they are UTF-8 already.
std::optional<std::string> repair_utf8(std::string_view bytes);

/// `bytes`, repaired if they are not UTF-8.
inline std::string as_utf8(std::string bytes) {
    auto repaired = repair_utf8(bytes);
    return std::move(repaired).value_or(std::move(bytes));
}

inline std::string_view without_byte_order_mark(std::string_view text) {
    constexpr std::string_view mark = "\xEF\xBB\xBF";
    return text.substr(text.starts_with(mark) ? mark.size() : 0);
}

std::string to_base64(std::string_view bytes);
/// Takes the standard alphabet, with or without padding and line breaks.
std::optional<std::string> from_base64(std::string_view text);

} // namespace cofferdam
