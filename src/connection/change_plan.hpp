#pragma once

// Decides which of a workspace's changes come back from a copy, or go into the store. Nothing here does any I/O.

#include "connection/change_budget.hpp"
#include "filetree/scan.hpp"
#include "filetree/tree_walker.hpp"

#include <set>

namespace cofferdam {

/// The paths that were added, changed or deleted between two scans.
path_set changed_paths(const filetree::stamp_map& before, const filetree::stamp_map& after);

/// Those of `paths` that are hard links to another of them. A new link changes the stamps of all its file's paths.
path_set hard_links_among(const path_set& paths, const filetree::stamp_map& stamps);

struct copy_limits {
    std::uint64_t entries;                   ///< For the whole workspace.
    std::uint64_t bytes;                     ///< For the files that have changed.
    std::uint64_t total_bytes = UINT64_MAX;  ///< For the whole workspace. Each hard link counts as a file.
    std::uint64_t block_size = 1;            ///< Towards `total_bytes`, a file takes whole blocks.
    std::size_t depth = filetree::max_depth; ///< Only for messages: the scan has applied it.
};

/// Returns what the tree counts towards the limits of a whole workspace.
tree_size size_of(const filetree::stamp_map& stamps, std::uint64_t block_size);

struct change_plan {
    path_set to_fetch;  ///< The new and the changed paths.
    path_set to_delete; ///< The paths that are gone, and the folders that something else has replaced.
    std::map<std::string, std::string> left_out; ///< The paths that do not fit, each with the reason.
    bool held_back_deletions = false;
};

/// Names the paths that did not arrive, each with its reason.
std::string describe_left_out(const std::map<std::string, std::string>& reasons, bool held_back_deletions);

/// Chooses the changes that fit the limits. The largest additions are left out first, so that one runaway folder or
/// file does not cost the other changes. If anything is left out, nothing is deleted, because the deleted files may
/// have been moved or packed into what is left out.
change_plan plan_changes(const filetree::stamp_map& before, const filetree::tree_scan& after, copy_limits limits);

} // namespace cofferdam
