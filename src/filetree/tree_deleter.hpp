#pragma once

// Deletes trees. `empty_folder`, which filetree/folder.hpp declares, is the other entry point.

#include "filetree/tree_walker.hpp"

#include <functional>

namespace cofferdam::filetree {

/// Tells whether the walker's entry, which has this status, may be deleted. A folder that may not is not entered.
using deletion_filter = std::function<bool(const tree_walker& walker, const struct stat& status)>;

/// The first entry that a deletion had to leave.
struct deletion_failure {
    std::string path; ///< Starts with the name that was to be deleted.
    int error = 0;    ///< An errno, or 0 if the filter rejected the entry.
};

/// Deletes the entry `name` of `folder`, with everything below it. Returns nothing if it is gone or was missing.
///
/// It follows no link, crosses no mount, and copes with any depth and any mode, using at most four descriptors. An
/// entry that cannot be deleted remains with the folders above it, and the rest is still deleted.
/// With AT_FDCWD as `folder`, `name` may be a path, whose leading folders are then trusted.
std::optional<deletion_failure> remove_tree(int folder, const std::string& name,
                                            const deletion_filter& may_delete = {});

} // namespace cofferdam::filetree
