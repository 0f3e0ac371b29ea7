#pragma once

// Blocking file operations. They throw `std::system_error`, with `path` in the message.

#include "posix/descriptor.hpp"

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include <sys/types.h>

namespace cofferdam {

/// "cannot <action> '<path>': " and the text for errno.
[[noreturn]] void throw_errno(std::string_view action, std::string_view path);

descriptor open_file(const std::string& path, int flags, mode_t mode = 0600);

/// Fills `space`, unless the file ends first.
std::string_view read_part(const descriptor& file, std::span<char> space, std::string_view path);
/// What is left of the file. Throws if that is over `most` bytes.
std::string read_rest(const descriptor& file, std::string_view path, std::size_t most = SIZE_MAX);
void write_whole(const descriptor& file, std::string_view bytes, std::string_view path);

/// Makes the folder, for its owner alone, and any missing parents. Tells whether it was missing.
bool make_private_folder(const std::string& path);

} // namespace cofferdam
