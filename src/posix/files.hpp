#pragma once

// Blocking file operations. They throw `std::system_error`, with `path` in the message.

#include "posix/descriptor.hpp"

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include <sys/types.h>

namespace cofferdam {

/// Throws with the message "cannot <action> '<path>': " and the text for errno.
[[noreturn]] void throw_errno(std::string_view action, std::string_view path);

/// Opens a file with O_CLOEXEC and O_NOCTTY added to `flags`.
descriptor open_file(const std::string& path, int flags, mode_t mode = 0600);

/// Fills `buffer`, unless the file ends first, and returns the part that was filled.
std::string_view read_part(const descriptor& file, std::span<char> buffer, std::string_view path);
/// Returns the next bytes of a file, or an empty view at its end.
using part_source = std::function<std::string_view()>;
/// Reads no further than `size`. `file` and `path` must outlive the result.
part_source parts_of(const descriptor& file, std::string_view path, std::uint64_t size);
/// Reads the rest of the file. Throws if that is over `max_size` bytes.
std::string read_rest(const descriptor& file, std::string_view path, std::size_t max_size = SIZE_MAX);
void write_whole(const descriptor& file, std::string_view bytes, std::string_view path);

/// Whether `path` is `folder` or lies in it, once the links in both are resolved. It need not exist. Never throws.
bool is_inside(const std::filesystem::path& path, const std::filesystem::path& folder);

/// Creates a folder that only its owner can use, and any missing parents. Returns whether it was missing.
bool make_private_folder(const std::string& path);

} // namespace cofferdam
