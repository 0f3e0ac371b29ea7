#pragma once

#include "filetree/folder.hpp"
#include "guest/posix.hpp"

namespace cofferdam::guest {

/// A writable in-memory mount, with a snapshot of its state from before any command ran.
class scratch_mount {
public:
    explicit scratch_mount(std::string path);

    /// Restores the mode, and deletes everything that was not there at first.
    void wipe() const;
    /// Whether the mount matches its original snapshot. No process of a command may be running.
    [[nodiscard]] bool is_unchanged();
    /// Call straight after `is_unchanged` has held. If a command may have chosen the times of the mount's own folder,
    /// this sets them to the present.
    void reset_times();
    [[nodiscard]] bool is_full() const;
    [[nodiscard]] const std::string& path() const { return path_; }

private:
    struct snapshot {
        std::vector<folder_entry> entries; ///< In a new container, only the folders that lead to other mount points.
        std::uint32_t mode = 0;
        std::uint32_t group = 0;
        int flags = 0;
        std::int64_t attribute_bytes = 0;
        std::uint64_t free_blocks = 0;
        std::uint64_t free_inodes = 0;
        bool operator==(const snapshot&) const = default;
    };

    /// Stops listing soon after `enough_entries`. Returns nothing if the mount cannot be read.
    [[nodiscard]] std::optional<snapshot> take_snapshot(std::size_t enough_entries) const;

    /// The folder's times of access, modification and change, in nanoseconds.
    using folder_times = std::array<std::int64_t, 3>;
    [[nodiscard]] std::optional<folder_times> read_times() const;

    std::string path_;
    descriptor root_;
    std::optional<snapshot> original_;

    std::optional<folder_times> times_; ///< As the last reset has left them.
    bool times_differ_ = true;
    /// Whether any change to the folder would now show in its change time. The kernel's clock for files is coarse, so
    /// that holds only once the clock has moved on from that time.
    bool times_show_changes_ = false;
};

} // namespace cofferdam::guest
