#include "base/text.hpp"

#include <boost/nowide/utf/utf.hpp>

#include <array>
#include <cerrno>
#include <ctime>
#include <system_error>
#include <tuple>

#include <sys/random.h>

namespace cofferdam {
namespace {

void append_hex(std::string& text, unsigned char byte) {
    constexpr std::string_view digits = "0123456789abcdef";
    text += digits[byte / 16U];
    text += digits[byte % 16U];
}

/// Includes the characters that reverse the direction of the text after them.
bool is_control_character(std::uint32_t code) {
    return code < 0x20 || (code >= 0x7f && code <= 0x9f) || (code >= 0x202a && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

std::string escape(std::string_view text) {
    constexpr std::size_t longest = 2048;
    return printable(text.substr(0, longest)) + (text.size() > longest ? "..." : "");
}

} // namespace

std::string printable(std::string_view text, std::string_view kept) {
    namespace utf = boost::nowide::utf;
    std::string safe;
    while (!text.empty()) {
        const auto* next = text.begin();
        auto code = utf::utf_traits<char>::decode(next, text.end());
        auto size = static_cast<std::size_t>(next - text.begin());
        if (code == utf::illegal || code == utf::incomplete) {
            // A terminal that is not set to UTF-8 takes the byte for a character.
            code = static_cast<unsigned char>(text.front());
            size = 1;
        }
        if (!is_control_character(code) || kept.find(text.front()) != std::string_view::npos) {
            safe += text.substr(0, size);
        } else if (code == '\n') {
            safe += "\\n";
        } else {
            safe += size == 1 ? "\\x" : "\\u" + to_hex(std::string(1, static_cast<char>(code >> 8U)));
            append_hex(safe, static_cast<unsigned char>(code));
        }
        text.remove_prefix(size);
    }
    return safe;
}

std::string one_line(std::string_view text) {
    constexpr std::string_view space = " \t\r\n";
    text.remove_prefix(std::min(text.find_first_not_of(space), text.size()));
    return escape(text.substr(0, text.find_last_not_of(space) + 1));
}

std::string quote(std::string_view text) {
    return '\'' + escape(text) + '\'';
}

std::string to_text(std::chrono::milliseconds time) {
    const auto count = time.count();
    return count % 1000 == 0 ? std::to_string(count / 1000) + " s" : std::to_string(count) + " ms";
}

std::string to_timestamp(std::chrono::system_clock::time_point time) {
    const auto count = std::chrono::floor<std::chrono::milliseconds>(time.time_since_epoch()).count();
    const std::time_t seconds = count / 1000;
    std::tm parts{};
    std::ignore = ::gmtime_r(&seconds, &parts);
    std::array<char, 64> text{};
    const auto size = std::strftime(text.data(), text.size(), "%FT%T.", &parts);
    return std::string{text.data(), size} + std::to_string(1000 + (count % 1000)).substr(1) + 'Z';
}

std::string to_hex(std::string_view bytes) {
    std::string text;
    for (const char byte : bytes) {
        append_hex(text, static_cast<unsigned char>(byte));
    }
    return text;
}

std::string random_bytes(std::size_t count) {
    std::string bytes(count, '\0');
    if (::getentropy(bytes.data(), bytes.size()) != 0) {
        throw std::system_error{errno, std::generic_category(), "getentropy"};
    }
    return bytes;
}

} // namespace cofferdam
