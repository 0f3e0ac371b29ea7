#pragma once

#include "posix/descriptor.hpp"

#include <cstdint>
#include <ctime>
#include <tuple>

#include <fcntl.h>
#include <sys/stat.h>

namespace cofferdam::filetree {

inline std::uint64_t to_nanoseconds(const timespec& time) {
    return (static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000) + static_cast<std::uint64_t>(time.tv_nsec);
}

/// File metadata that shows a file is unchanged without reading it.
struct change_stamp {
    std::uint32_t mode = 0;
    std::uint64_t size = 0;
    std::uint64_t inode = 0;
    std::uint64_t modified_ns = 0;
    std::uint64_t changed_ns = 0; ///< The ctime, by the file system's clock. No process can choose its value.

    /// Returns the stamp that a scan reports. A folder's has only the mode, so it ignores changes to the content.
    static change_stamp of(const struct stat& status) {
        auto stamp = S_ISDIR(status.st_mode) ? change_stamp{} : without_mode(status);
        stamp.mode = status.st_mode;
        return stamp;
    }

    /// Returns the stamp that a workspace index stores: every field but the mode, for a folder too. A folder's
    /// therefore changes when an entry is added to it or removed. A change of mode still shows in `changed_ns`.
    static change_stamp without_mode(const struct stat& status) {
        return {.size = static_cast<std::uint64_t>(status.st_size),
                .inode = status.st_ino,
                .modified_ns = to_nanoseconds(status.st_mtim),
                .changed_ns = to_nanoseconds(status.st_ctim)};
    }

    /// Whether `file` is the one that had this stamp, changed or not. A new file may get a deleted one's inode number.
    [[nodiscard]] bool is_of(const descriptor& file) const {
        struct statx status{};
        return ::statx(file.get(), "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &status) == 0 &&
               status.stx_ino == inode &&
               to_nanoseconds({status.stx_btime.tv_sec, status.stx_btime.tv_nsec}) <= changed_ns;
    }

    bool operator==(const change_stamp&) const = default;
    auto fields() { return std::tie(mode, size, inode, modified_ns, changed_ns); }
};

} // namespace cofferdam::filetree
