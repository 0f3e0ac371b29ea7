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
    /// Sets the times of the mount's own folder, which a command may have chosen, to the present.
    void reset_times() const;
    /// Whether the mount matches its original snapshot.
    [[nodiscard]] bool is_unchanged() const;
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

    std::string path_;
    descriptor root_;
    std::optional<snapshot> original_;
};

} // namespace cofferdam::guest
