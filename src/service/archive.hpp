#pragma once

// Tar archives, in which copies travel between a service and its clients. These functions block.

#include <filesystem>
#include <string>

namespace cofferdam::service {

/// Writes an archive's files, folders and symbolic links to `folder`, which must be empty. Nothing is written outside
/// it. Throws `std::invalid_argument` for an archive that is damaged or has anything else, and `std::system_error`.
void unpack_archive(std::string_view bytes, const std::filesystem::path& folder);

/// Returns the content of `folder`, which may be missing. Throws `std::system_error`, also beyond `max_bytes`.
std::string pack_archive(const std::filesystem::path& folder, std::size_t max_bytes);

} // namespace cofferdam::service
