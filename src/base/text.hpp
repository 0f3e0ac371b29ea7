#pragma once

#include <chrono>
#include <string>
#include <string_view>

namespace cofferdam {

/// Returns `text` with its control characters escaped, except for the ASCII ones in `kept`.
std::string printable(std::string_view text, std::string_view kept = {});

/// Makes untrusted text fit for one line of a message or a log: trimmed, bounded, with control characters escaped.
std::string one_line(std::string_view text);

/// Returns what `one_line` does, but untrimmed and in single quotes.
std::string quote(std::string_view text);

inline bool contains(std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
}

/// Joins the texts with ", " between them.
template <class Texts>
std::string join(const Texts& texts) {
    std::string list;
    for (const auto& text : texts) {
        list.append(list.empty() ? "" : ", ").append(text);
    }
    return list;
}

/// Formats a duration, such as "250 ms" or "30 s".
std::string to_text(std::chrono::milliseconds time);

/// Formats a time in UTC, such as "2030-01-31T23:59:59.250Z".
std::string to_timestamp(std::chrono::system_clock::time_point time);

std::string to_hex(std::string_view bytes);

/// Returns up to 256 random bytes that are fit for a secret.
std::string random_bytes(std::size_t count);
/// Returns an even number of random hexadecimal digits.
inline std::string random_name(std::size_t digits = 16) {
    return to_hex(random_bytes(digits / 2));
}

} // namespace cofferdam
