#pragma once

#include <chrono>
#include <string>
#include <string_view>

namespace cofferdam {

/// Someone else's text, fit for one line of a message or a log: trimmed, bounded, with control characters escaped.
std::string one_line(std::string_view text);

/// As `one_line`, untrimmed and in quotes.
std::string quote(std::string_view text);

inline bool contains(std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
}

/// Such as "250 ms" or "30 s".
std::string to_text(std::chrono::milliseconds time);

/// 16 random hexadecimal digits.
std::string random_name();

} // namespace cofferdam
