#pragma once

// Measures what a container's files take on the host's disk.

#include "filetree/tree_walker.hpp"
#include "guest/posix.hpp"
#include "protocol/messages.hpp"

#include <set>

namespace cofferdam::guest {

/// The least that a file or folder counts as, since each takes an inode and room in its folder.
inline constexpr std::uint64_t bytes_per_entry = 4096;

/// A writable mount whose content is, or will be, on the host's disk.
struct disk_folder {
    std::string path;
    descriptor root;
    dev_t device = 0;
    bool is_copy_in_memory = false; ///< It is a copied workspace, which reaches the disk only when it is copied back.
    std::uint64_t size = 0;         ///< That of its file system.
    bool is_fuse = false;
};

/// Those mounts of a container.
struct disk_folders {
    disk_folders(const protocol::setup& setup, std::string_view mountinfo);

    /// Whether the file at `path` counts towards the disk limit. One that cannot be looked at does.
    [[nodiscard]] bool hold(const std::string& path) const;

    std::vector<disk_folder> folders;
    std::set<std::string> mount_points;
};

/// The bytes that a scan has found.
struct disk_usage {
    std::uint64_t added = 0;       ///< In files that are new since the start, or that the root's top layer has.
    std::uint64_t old = 0;         ///< In all older files of the other folders.
    std::uint64_t old_changed = 0; ///< In those of them that have changed since the start.
    std::uint64_t entries = 0;     ///< How many files and folders `added` is in.
    std::uint64_t pending = 0;     ///< What FUSE may have accepted, and not written to the disk yet.
};

/// One walk over the folders, in short steps, so that the guest goes on serving meanwhile.
class disk_scan {
public:
    /// `start_ns` is the time of the files' clock at which the run began. `watched` must outlive the scan.
    disk_scan(const disk_folders& watched, std::uint64_t start_ns) : watched_(watched), start_ns_(start_ns) {}
    disk_scan(const disk_scan&) = delete;
    disk_scan& operator=(const disk_scan&) = delete;
    /// Restores the modes that the scan had to change.
    ~disk_scan();

    /// Goes on until `deadline`. Returns the usage once the scan is complete.
    std::optional<disk_usage> advance(clock::time_point deadline);

private:
    void visit_entry(const disk_folder& folder);
    /// Records the mode of a folder, if the scan is going to change it.
    void note_mode(const std::string& path, std::uint32_t mode);
    void add_deleted_files_of(pid_t pid);

    const disk_folders& watched_;
    std::uint64_t start_ns_;
    std::size_t next_folder_ = 0;
    descriptor root_;
    std::optional<filetree::tree_walker> walker_;
    disk_usage usage_;
    std::set<std::pair<std::uint64_t, std::uint64_t>> counted_; ///< The devices and inodes of files with many names.
    std::vector<std::pair<std::string, mode_t>> original_modes_;
};

} // namespace cofferdam::guest
