#include "base/encoding.hpp"

#include <boost/archive/iterators/base64_from_binary.hpp>
#include <boost/archive/iterators/binary_from_base64.hpp>
#include <boost/archive/iterators/transform_width.hpp>
#include <boost/nowide/utf/utf.hpp>

#include <algorithm>

namespace cofferdam {

namespace iterators = boost::archive::iterators;

std::optional<std::string> repair_utf8(std::string_view bytes) {
    namespace utf = boost::nowide::utf;
    std::optional<std::string> repaired;
    std::size_t copied = 0;
    for (std::size_t at = 0; at < bytes.size();) {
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
    using encoder = iterators::base64_from_binary<iterators::transform_width<const char*, 6, 8>>;
    std::string text{encoder{bytes.begin()}, encoder{bytes.end()}};
    return text.append((4 - (text.size() % 4)) % 4, '=');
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
    if (digits.size() % 4 == 1 || !std::ranges::all_of(digits, is_digit)) {
        return std::nullopt;
    }
    // The decoder reads whole groups of four.
    const auto size = digits.size() * 3 / 4;
    digits.append((4 - (digits.size() % 4)) % 4, 'A');
    using decoder = iterators::transform_width<iterators::binary_from_base64<const char*>, 8, 6>;
    std::string bytes{decoder{digits.data()}, decoder{digits.data() + digits.size()}};
    bytes.resize(size);
    return bytes;
}

} // namespace cofferdam
