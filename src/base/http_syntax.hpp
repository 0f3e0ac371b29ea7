#pragma once

#include <algorithm>
#include <string_view>

namespace cofferdam {

inline bool is_ascii_control(unsigned char c) {
    return c < ' ' || c == 0x7f;
}

/// Returns whether HTTP allows the text as a method or as the name of a header.
inline bool is_http_token(std::string_view text) {
    return !text.empty() && text.find_first_of("\"(),/:;<=>?@[\\]{}") == std::string_view::npos &&
           std::ranges::all_of(text, [](unsigned char c) { return c > ' ' && c < 0x7f; });
}

} // namespace cofferdam
