#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace cofferdam::cli {

/// Adds the `Name: value` lines of a file to `headers`, and returns warnings. Throws `std::invalid_argument` for a line
/// that is no header. Messages name `path` and the line, and never repeat the text, which may be a secret.
std::vector<std::string> read_header_file(std::string_view text, const std::string& path,
                                          std::map<std::string, std::string>& headers);

/// Reads a secret from a file, because every user of the machine could see one on the command line.
std::string read_secret(const std::string& path);

} // namespace cofferdam::cli
