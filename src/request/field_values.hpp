#pragma once

// Reads the value of one JSON field. Each function rejects a wrong value with a `std::invalid_argument` whose message
// calls the value `name`.

#include <boost/json/fwd.hpp>

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace cofferdam {

std::string read_text(const boost::json::value& value, std::string_view name);
/// Reads a string that is not empty.
std::string read_name(const boost::json::value& value, std::string_view name);
/// Reads a string, which is in base64 if `name` ends with "_base64".
std::string read_bytes(const boost::json::value& value, std::string_view name);
std::vector<std::string> read_texts(const boost::json::value& value, std::string_view name);
/// Reads an object of strings, which are in base64 if `name` ends with "_base64".
std::map<std::string, std::string> read_text_map(const boost::json::value& value, std::string_view name);
/// Reads three octal digits, such as "755".
std::filesystem::perms read_mode(const boost::json::value& value, std::string_view name);
std::map<std::string, std::filesystem::perms> read_mode_map(const boost::json::value& value, std::string_view name);

/// Reads an array of objects that each have the paths `from` and `to`.
std::vector<std::pair<std::string, std::string>> read_copies(const boost::json::value& value, std::string_view name);

bool read_flag(const boost::json::value& value, std::string_view name);
int read_integer(const boost::json::value& value, std::string_view name);
std::uint64_t read_count(const boost::json::value& value, std::string_view name);
double read_positive_number(const boost::json::value& value, std::string_view name);
/// Reads a number of bytes, or a text such as "512m".
std::uint64_t read_size(const boost::json::value& value, std::string_view name);
/// Reads a whole number that is not negative.
std::chrono::milliseconds read_milliseconds(const boost::json::value& value, std::string_view name);
/// Reads any number of milliseconds, rounded up.
std::chrono::milliseconds read_time_limit(const boost::json::value& value, std::string_view name);

} // namespace cofferdam
