#pragma once

#include "posix/descriptor.hpp"

#include <cstdint>

#include <linux/magic.h>
#include <sys/statfs.h>

namespace cofferdam {

/// Returns the magic number of the file's file system, such as TMPFS_MAGIC, or 0 on failure.
inline std::uint32_t file_system_type(const descriptor& file) {
    struct statfs status{};
    return ::fstatfs(file.get(), &status) == 0 ? static_cast<std::uint32_t>(status.f_type) : 0;
}

} // namespace cofferdam
