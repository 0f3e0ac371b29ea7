#pragma once

// Scans a copied workspace, so that either end can tell which paths have changed there. The guest uses this too.

#include "posix/descriptor.hpp"

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <tuple>

#include <sys/stat.h>

namespace cofferdam::filetree {

/// File metadata that shows a file is unchanged without reading it. For a folder, only the mode is set.
struct change_stamp {
    std::uint32_t mode = 0;
    std::uint64_t size = 0;
    std::uint64_t inode = 0;
    std::uint64_t modified_ns = 0;
    std::uint64_t changed_ns = 0;

    static change_stamp of(const struct stat& status);
    bool operator==(const change_stamp&) const = default;
    auto fields() { return std::tie(mode, size, inode, modified_ns, changed_ns); }
};

/// Marks by relative path.
using stamp_map = std::map<std::string, change_stamp>;

/// Why a scan left out some of a folder's content.
enum class scan_limit : std::uint8_t { none, depth, entries };

/// What a scan found in a tree.
struct tree_scan {
    stamp_map stamps;
    std::map<std::string, scan_limit> incomplete; ///< Folders with content that is not in `marks`. The root is "".

    /// Adds one report of `scan_tree`.
    void add(const std::string& path, const change_stamp& found, scan_limit limit);
    bool operator==(const tree_scan&) const = default;
};

/// Gets each entry with `scan_limit::none`, and then once more each folder whose content a limit has cut short.
using scan_reporter = std::function<void(const std::string& path, const change_stamp& found, scan_limit limit)>;

/// Reports the entries below `root`, and follows no link. It keeps no list of files, so it works in a container that is
/// short of memory. It returns only once the clock has passed the latest change, so that any later change gives another
/// mark. With `make_readable`, what its owner may not read is made readable; otherwise such a folder counts as empty.
void scan_tree(const descriptor& root, std::uint64_t max_entries, bool make_readable, const scan_reporter& report);

/// Encodes one report of `scan_tree` for the host.
void append_scan_record(std::string& bytes, const std::string& path, change_stamp found, scan_limit limit);
/// Returns nothing if `bytes` are not a series of such records.
std::optional<tree_scan> decode_scan(std::string_view bytes);

} // namespace cofferdam::filetree
