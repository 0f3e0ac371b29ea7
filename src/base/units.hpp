#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace cofferdam {

// Parsers for quantities that users write. They throw `std::invalid_argument`, with an example of a valid value.

/// The largest quantity that is accepted with a unit, in bytes or milliseconds.
inline constexpr std::uint64_t largest_quantity = 1'000'000'000'000'000'000;

double parse_number(std::string_view text);
std::uint64_t parse_count(std::string_view text);

/// Parses a text such as "250ms", "30s", "1.5m" or "2h". A bare number is seconds.
std::chrono::milliseconds parse_duration(std::string_view text);

/// Parses a text such as "4096", "64k", "512MiB" or "1.5g". As for Docker, every unit is a power of 1,024.
std::uint64_t parse_size(std::string_view text);

/// Formats permission bits as chmod takes them, such as "755".
std::string to_octal(unsigned mode);

} // namespace cofferdam
