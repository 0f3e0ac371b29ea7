#pragma once

// A write through a mapping moves a file's times only if the page was clean, and on tmpfs perhaps never. So a copy that
// serves several commands could miss it.

#include "posix/file_system_type.hpp"

#include <fcntl.h>

namespace cofferdam {

/// Whether `expose_mapped_writes` works on the file's file system.
inline bool can_expose_mapped_writes(const descriptor& file) {
    const auto type = file_system_type(file);
    return type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC;
}

/// Makes the file's pages clean, by starting to write them back. Returns whether its next change will move its times.
inline bool expose_mapped_writes(const descriptor& file) {
    return can_expose_mapped_writes(file) &&
           ::sync_file_range(file.get(), 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE) == 0;
}

} // namespace cofferdam
