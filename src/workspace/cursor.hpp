#pragma once

// Reaching into a tree that a command has shaped. Every step is taken from an open folder, by one name, and follows no
// link. So nothing outside the root is touched, whatever the tree holds or becomes meanwhile.

#include "posix/descriptor.hpp"

#include <cofferdam/store.hpp>

#include <optional>

#include <sys/stat.h>

namespace cofferdam::workspace {

/// What tells, without reading a file, that it has not changed. No process can set `changed`.
struct stamp {
    std::uint64_t inode = 0;
    std::uint64_t size = 0;
    std::uint64_t modified = 0;
    std::uint64_t changed = 0; ///< In nanoseconds, by the file system's clock.

    static stamp of(const struct stat& status);
    bool operator==(const stamp&) const = default;
};

/// An entry, and the stamp that vouches for its file on disk. With the zero stamp, the file must be read to know.
struct record {
    store::entry entry;
    stamp seen;
    /// Taken while processes ran, and one that has the file mapped can change it without a trace. So it is never saved,
    /// and counts only until they have stopped.
    stamp provisional = {};
};

/// Nothing for a FIFO, a socket or a device.
std::optional<store::kind> kind_of(const struct stat& status);

std::string_view parent_of(std::string_view path);
/// The last name of a path.
const char* leaf_of(const std::string& path);

/// It keeps the folders of the last path open, so paths in sorted order are cheap. Throws `std::system_error`.
class cursor {
public:
    /// With `ours`, what its owner may not read or write is made so when that is needed.
    cursor(descriptor root, bool ours);

    /// The folder at `path`, valid until the next call. Null if it or one above it is missing, or is no folder.
    const descriptor* folder(std::string_view path);
    /// The same for the folder that holds `path`, whose last name it checks too.
    const descriptor* parent(const std::string& path);
    /// Before a folder is removed.
    void forget() { open_.resize(1); }

    /// Of the entry itself, also if it is a link. Nothing if it is missing.
    std::optional<struct stat> look(const std::string& path);
    /// For reading. Throws unless it is a regular file.
    descriptor open_file(const std::string& path, struct stat& status);
    /// Reads the entry. Its stamp vouches for it only if it was last changed before `now`: within one tick of the
    /// clock, another change could leave the same stamp.
    record examine(const std::string& path, const struct stat& status, std::uint64_t now);

    /// After a failure with errno, makes `folder` writable if that is the remedy.
    [[nodiscard]] bool unlock(const descriptor& folder) const;

private:
    [[nodiscard]] descriptor open_below(const descriptor& above, const char* name, int flags) const;

    struct level {
        std::string name;
        descriptor folder;
    };
    std::vector<level> open_;
    bool ours_;
};

/// The time that a change in the file system of `folder` would get now. It touches `folder`.
std::uint64_t file_system_now(const descriptor& folder);
/// The same, after a short wait for the clock to pass `time`. A slow clock may not have.
std::uint64_t file_system_time_after(const descriptor& folder, std::uint64_t time);

} // namespace cofferdam::workspace
