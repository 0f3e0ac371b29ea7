#include "base/encoding.hpp"

#include <boost/nowide/utf/utf.hpp>

#include <algorithm>
#include <climits>

#include <openssl/evp.h>

namespace cofferdam {

std::optional<std::string> repair_utf8(std::string_view bytes) {
    namespace utf = boost::nowide::utf;
    std::optional<std::string> repaired;
    std::size_t copied = 0;
    for (std::size_t at = 0; at < bytes.size();) {
        if (static_cast<unsigned char>(bytes[at]) < 0x80) {
            ++at;
            continue;
        }
        const auto* next = bytes.begin() + at;
        const auto code = utf::utf_traits<char>::decode(next, bytes.end());
        if (code != utf::illegal && code != utf::incomplete) {
            at = static_cast<std::size_t>(next - bytes.begin());
            continue;
        }
        // One byte only: the decoder may have taken the start of the next character.
        (repaired ? *repaired : repaired.emplace()).append(bytes.substr(copied, at - copied)).append("\xEF\xBF\xBD");
        copied = ++at;
    }
    if (repaired) {
        repaired->append(bytes.substr(copied));
    }
    return repaired;
}

std::string to_base64(std::string_view bytes) {
    std::string text((bytes.size() + 2) / 3 * 4, '\0');
    EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()), reinterpret_cast<const unsigned char*>(bytes.data()),
                    static_cast<int>(bytes.size()));
    return text;
}

std::optional<std::string> from_base64(std::string_view text) {
    std::string digits{text};
    std::erase_if(digits, [](char c) { return c == '\n' || c == '\r'; });
    for (int padding = 0; padding < 2 && digits.ends_with('='); ++padding) {
        digits.pop_back();
    }
    const auto is_digit = [](char c) {
        return (c >= 'A' && c <= 'Z') || (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '+' || c == '/';
    };
    if (digits.size() % 4 == 1 || digits.size() > INT_MAX - 4 || !std::ranges::all_of(digits, is_digit)) {
        return std::nullopt;
    }
    // The decoder reads whole groups of four, each before it writes that group's three bytes.
    const auto size = digits.size() * 3 / 4;
    digits.append((4 - (digits.size() % 4)) % 4, 'A');
    auto* in_place = reinterpret_cast<unsigned char*>(digits.data());
    EVP_DecodeBlock(in_place, in_place, static_cast<int>(digits.size()));
    digits.resize(size);
    return digits;
}

} // namespace cofferdam
