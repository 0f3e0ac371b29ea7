#pragma once

// Decides which of a copied workspace's changes come back to the host. Nothing here does any I/O.

#include "filetree/scan.hpp"

#include <set>

namespace cofferdam {

using path_set = std::set<std::string>;

/// The paths that were added, changed or deleted between two scans.
path_set changed_paths(const filetree::stamp_map& before, const filetree::stamp_map& after);

/// Those of `paths` that are hard links to another of them. A new link changes the stamps of all its file's paths.
path_set hard_links_among(const path_set& paths, const filetree::stamp_map& stamps);

struct copy_limits {
    std::uint64_t entries; ///< For the whole workspace.
    std::uint64_t bytes;   ///< For the files that have changed.
};

struct change_plan {
    path_set to_fetch;  ///< The new and the changed paths.
    path_set to_delete; ///< The paths that are gone, and the folders that something else has replaced.
    std::map<std::string, std::string> left_out; ///< The paths that stay in the container, each with the reason.
    bool held_back_deletions = false;
};

/// Chooses the changes that fit the limits. The largest additions are left out first, so that one runaway folder or
/// file does not cost the other changes. If anything is left out, nothing is deleted, because the deleted files may
/// have been moved or packed into what is left out.
change_plan plan_changes(const filetree::stamp_map& before, const filetree::tree_scan& after, copy_limits limits);

} // namespace cofferdam
