#pragma once

// Opens one entry of an open folder, and gets past the modes that a command has set. Nothing here follows a link.

#include "posix/descriptor.hpp"

#include <optional>

#include <fcntl.h>
#include <sys/stat.h>

namespace cofferdam::filetree {

/// Returns the status of the entry itself, even if it is a link. Returns nothing, with errno set, on failure.
std::optional<struct stat> entry_status(int folder, const char* name);

/// Whether the effective user may read the entry that has this `status`. Sets errno if not.
bool may_read_entry(int folder, const char* name, const struct stat& status);

/// Adds `permissions` to the mode of an open file or folder, even one that was opened with O_PATH.
/// Returns whether the mode changed.
bool add_owner_permissions(const descriptor& entry, mode_t permissions);
/// The same, for an entry that is not open. A link is left as it is.
bool add_owner_permissions(int folder, const char* name, mode_t permissions);

/// Opens an entry that is not a link. If access is denied, adds `permissions` to its mode and tries again.
/// Returns an invalid descriptor, with errno set, on failure.
descriptor open_entry(int folder, const char* name, int flags, mode_t permissions = 0);

/// The same, for a folder. It gets `permissions` even if it opens without them, since a folder can be readable and yet
/// not searchable or writable. `access` is O_RDONLY or O_PATH.
descriptor open_subfolder(int folder, const char* name, mode_t permissions = 0, int access = O_RDONLY);

} // namespace cofferdam::filetree
