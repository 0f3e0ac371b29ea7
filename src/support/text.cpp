#include "support/text.hpp"

#include <array>
#include <cerrno>
#include <system_error>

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
    std::string safe;
    for (const char c : text.substr(0, longest)) {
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
    return text.size() > longest ? safe + "..." : safe;
}

} // namespace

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

std::string random_name() {
    std::array<unsigned char, 8> bytes{};
    if (::getentropy(bytes.data(), bytes.size()) != 0) {
        throw std::system_error{errno, std::generic_category(), "getentropy"};
    }
    std::string name;
    for (const auto byte : bytes) {
        append_hex(name, byte);
    }
    return name;
}

} // namespace cofferdam
