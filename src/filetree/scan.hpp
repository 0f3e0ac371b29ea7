#pragma once

// Scans a copied workspace, so that either end can tell which paths have changed there.

#include "filetree/change_stamp.hpp"
#include "filetree/tree_walker.hpp"
#include "posix/descriptor.hpp"

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

namespace cofferdam::filetree {

/// Change stamps by relative path.
using stamp_map = std::map<std::string, change_stamp>;

/// Why a scan left out some of a folder's content.
enum class scan_limit : std::uint8_t { none, depth, entries };

/// What a scan found in a tree.
struct tree_scan {
    stamp_map stamps;
    std::map<std::string, scan_limit> incomplete; ///< Folders with content that is not in `stamps`. The root is "".

    /// Adds one report of `scan_tree`.
    void add(const std::string& path, const change_stamp& stamp, scan_limit limit);
    bool operator==(const tree_scan&) const = default;
};

/// Receives each entry with `scan_limit::none`, and then once more each folder whose content a limit has cut short.
using scan_reporter = std::function<void(const std::string& path, const change_stamp& stamp, scan_limit limit)>;

/// Reports the entries below `root`, and follows no link.
///
/// A folder's own entries are reported before those of its subfolders, so that one huge subfolder cannot use up
/// `max_entries` and hide its siblings. The scan keeps no list of files, so it works in a container that is short of
/// memory. It returns only once any later change would give another stamp, for which the clock may have to move on.
///
/// With `make_readable`, an entry that its owner may not read is made readable. Otherwise such a folder counts as
/// empty.
void scan_tree(const descriptor& root, std::uint64_t max_entries, bool make_readable, const scan_reporter& report,
               bool with_folder_times = false);

/// Waits until the clock that stamps files has passed `time_ns`, and returns whether it has. The wait is bounded, since
/// a file server's clock may be ahead.
bool wait_for_clock_to_pass(std::uint64_t time_ns);

/// Returns the status of the walker's entry, after giving its owner the right to read it.
std::optional<struct stat> status_once_readable(const tree_walker& walker);

/// Encodes one report of `scan_tree` for the host.
void append_scan_record(std::string& bytes, const std::string& path, change_stamp stamp, scan_limit limit);
/// Returns nothing if `bytes` are not a series of such records.
std::optional<tree_scan> decode_scan(std::string_view bytes);

} // namespace cofferdam::filetree
