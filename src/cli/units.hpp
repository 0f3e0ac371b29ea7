#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>

namespace cofferdam::cli {

// Parsers for the values of options. They throw `std::invalid_argument`, with an example of a valid value.

double parse_number(std::string_view text);
std::uint64_t parse_count(std::string_view text);

/// Parses a text such as "250ms", "30s", "1.5m" or "2h". A bare number is seconds.
std::chrono::milliseconds parse_duration(std::string_view text);

/// Parses a text such as "4096", "64k", "512MiB" or "1.5g". As for Docker, every unit is a power of 1,024.
std::uint64_t parse_size(std::string_view text);

} // namespace cofferdam::cli
