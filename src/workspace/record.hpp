#pragma once

// What an index knows about one path, and how that is read from disk.

#include "filetree/change_stamp.hpp"
#include "workspace/path_resolver.hpp"

#include <cofferdam/store.hpp>

namespace cofferdam::workspace {

/// Every stamp in this folder is made by `change_stamp::without_mode`. The mode is in the entry.
using filetree::change_stamp;

/// An entry of the store, and the stamp that its file had on disk when it matched that entry.
struct record {
    store::entry entry;
    /// If this is zero, only reading the file can tell whether it still matches.
    change_stamp stamp;
    /// A stamp that was taken while processes ran. A process that has the file mapped can change it without changing
    /// its stamp, so this one is never saved, and counts only until the processes have stopped.
    change_stamp provisional_stamp = {};
};

/// Returns nothing for a FIFO, a socket or a device.
std::optional<store::kind> kind_of(const struct stat& status);

/// Whether two entries are the same apart from their modes and times.
inline bool same_content(const store::entry& a, const store::entry& b) {
    return (a.is_file() ? b.is_file() : a.type == b.type) && a.content == b.content;
}

/// Returns `entry` with the kind, the mode and the time of `status`. A file's set-id bits are never stored.
store::entry with_metadata(store::entry entry, const struct stat& status);

/// Returns the permissions that the owner of an entry always has in a stored workspace, so that it can be copied.
inline mode_t least_permissions(bool is_folder) {
    return is_folder ? S_IRUSR | S_IXUSR : S_IRUSR;
}

/// Returns the stamp of an open file or folder, or zero on failure.
change_stamp stamp_of(const descriptor& file);

/// Reads the entry at `path`, which has this `status`. A file or link gets a stamp only if it last changed before
/// `now_ns`, because another change within the same tick of the clock could leave the same stamp.
record read_record(path_resolver& tree, const std::string& path, const struct stat& status, std::uint64_t now_ns);

/// Returns the time that a change in the file system of `folder` would get, which it learns by touching `folder`.
/// Returns 0 on failure, so that no stamp is trusted.
std::uint64_t file_system_now(const descriptor& folder);
/// The same, after a short wait for the clock to pass `time_ns`. A coarse clock may not have passed it even then.
std::uint64_t file_system_time_after(const descriptor& folder, std::uint64_t time_ns);

} // namespace cofferdam::workspace
