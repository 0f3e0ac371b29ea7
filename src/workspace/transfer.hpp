#pragma once

// Copies between the store and a folder of the user's. Both functions block.

#include "workspace/workspaces_impl.hpp"

namespace cofferdam::workspace {

/// Adds the content of `source` to the tenant's workspace. The caller must hold the workspace lock.
sync_report import_folder(const detail::workspaces_impl& owner, const std::string& tenant, const std::string& source);
/// Writes a workspace or snapshot to `target`, which must be empty or missing.
void export_folder(store& backing_store, const store::name& tree_name, const std::string& target);

} // namespace cofferdam::workspace
