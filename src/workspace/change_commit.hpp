#pragma once

// Saves the changes that a scan has found to the store.

#include "workspace/change_scan.hpp"

namespace cofferdam::workspace {

/// Adds the content of the changed files to `transaction`, for a tree in which processes are running. A file that has
/// changed again since the scan is taken out of `scan`, whose report then has a warning unless the file is gone.
///
/// A store cannot take content back. So each file is first copied to `scratch_folder`, where it stays as it was read.
void store_steady_content(change_scan& scan, path_resolver& tree, const record_map& records,
                          const descriptor& scratch_folder, store::transaction& transaction);

/// Stores the changes, commits, and returns the new revision. Throws `entry_changed` if the store lacks the content of
/// a file that has changed again since the scan.
std::string commit_changes(const change_scan& scan, path_resolver& tree, store::transaction& transaction);

} // namespace cofferdam::workspace
