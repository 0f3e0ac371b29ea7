#pragma once

// Decides which of a copied workspace's changes come back to the host. Nothing here does any I/O.

#include "filetree/scan.hpp"

#include <set>

namespace cofferdam {

using path_set = std::set<std::string>;

/// The paths that were added, changed or deleted between two scans.
path_set changed_paths(const filetree::stamp_map& before, const filetree::stamp_map& after);

struct copy_limits {
    std::uint64_t entries; ///< For the whole workspace.
    std::uint64_t bytes;   ///< For the files that have changed.
};

struct change_plan {
    path_set to_fetch;
    std::map<std::string, std::string> left_out; ///< The paths that stay in the container, each with the reason.
};

/// Chooses the changes that fit the limits. The largest additions are left out first, so that one runaway folder or
/// file does not cost the other changes. A path that an incomplete scan has missed does not count as deleted.
change_plan plan_changes(const filetree::stamp_map& before, const filetree::tree_scan& after, copy_limits limits);

} // namespace cofferdam
