#include "base/text.hpp"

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

std::string escape(std::string_view text) {
    constexpr std::size_t longest = 2048;
    return printable(text.substr(0, longest)) + (text.size() > longest ? "..." : "");
}

} // namespace

std::string printable(std::string_view text) {
    std::string safe;
    for (const char c : text) {
        const auto byte = static_cast<unsigned char>(c);
        if (c == '\n') {
            safe += "\\n";
        } else if (byte < 0x20 || byte == 0x7f) {
            safe += "\\x";
            append_hex(safe, byte);
        } else {
            safe += c;
        }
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
