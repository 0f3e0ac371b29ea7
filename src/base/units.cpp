#include "base/units.hpp"

#include "base/text.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>
#include <stdexcept>

namespace cofferdam {
namespace {

struct unit {
    std::string_view name;
    double factor;
};

double parse_with_unit(std::string_view text, std::initializer_list<unit> units, std::string_view example) {
    double number = 0;
    const auto parsed = std::from_chars(text.data(), text.data() + text.size(), number);
    std::string suffix{parsed.ptr, text.data() + text.size()};
    std::ranges::transform(suffix, suffix.begin(), [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
    const auto* found = std::ranges::find(units, suffix, &unit::name);
    if (parsed.ec != std::errc{} || found == units.end() || !(number >= 0)) {
        throw std::invalid_argument{quote(text) + " is not " + std::string{example}};
    }
    if (number * found->factor > static_cast<double>(largest_quantity)) {
        throw std::invalid_argument{quote(text) + " is too large"};
    }
    return number * found->factor;
}

} // namespace

double parse_number(std::string_view text) {
    return parse_with_unit(text, {{"", 1}}, "a number, such as 1.5");
}

std::uint64_t parse_count(std::string_view text) {
    std::uint64_t count = 0;
    const auto parsed = std::from_chars(text.data(), text.data() + text.size(), count);
    if (parsed.ec != std::errc{} || parsed.ptr != text.data() + text.size()) {
        throw std::invalid_argument{quote(text) + " is not a whole number, such as 100"};
    }
    return count;
}

std::chrono::milliseconds parse_duration(std::string_view text) {
    const auto time =
        parse_with_unit(text, {{"ms", 1}, {"", 1e3}, {"s", 1e3}, {"m", 60e3}, {"min", 60e3}, {"h", 3600e3}},
                        "a duration, such as 500ms, 30s or 2m");
    return std::chrono::milliseconds{time > 0 ? std::max(1LL, std::llround(time)) : 0};
}

std::uint64_t parse_size(std::string_view text) {
    constexpr double k = 1024;
    constexpr double m = k * k;
    constexpr double g = m * k;
    return static_cast<std::uint64_t>(parse_with_unit(text,
                                                      {{"", 1},
                                                       {"b", 1},
                                                       {"k", k},
                                                       {"kb", k},
                                                       {"kib", k},
                                                       {"m", m},
                                                       {"mb", m},
                                                       {"mib", m},
                                                       {"g", g},
                                                       {"gb", g},
                                                       {"gib", g}},
                                                      "a size, such as 64k, 512m or 2g"));
}

std::string to_octal(unsigned mode) {
    std::array<char, 12> digits{};
    std::string text{digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), mode, 8).ptr};
    return text.insert(0, 3 - std::min<std::size_t>(text.size(), 3), '0');
}

} // namespace cofferdam
