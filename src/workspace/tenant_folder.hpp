#pragma once

#include "workspace/index.hpp"
#include "workspace/staged_tree.hpp"

#include <cofferdam/workspaces.hpp>

namespace cofferdam::workspace {

/// The name of the subfolder of a tenant's folder that holds the workspace's files.
inline constexpr const char* files_folder = "files";

/// Whether commands may have changed the files in the tenant's folder at `path` since its last sync.
/// It blocks, and does not need the workspace lock.
bool may_be_unsynced(const std::string& path);

/// A tenant's folder on disk, which holds the workspace's files and their index.
///
/// The caller must hold the workspace lock, except for `stage` and `is_behind_store`. Every function blocks. After one
/// has thrown, the object must not be used again.
class tenant_folder {
public:
    tenant_folder(store& backing_store, std::string tenant, std::string path, workspace_options limits);

    /// Updates the files from the store, and preserves any unsynced work. Returns a warning, or an empty string.
    std::string check_out(bool for_writing);

    /// Saves the changes since `check_out` to the store. `last` means that no command can change the files until the
    /// next `check_out`. What does not fit the limits stays on disk, and the report's error names it.
    sync_report sync(bool last);

    /// Saves the folder as it is now in a tree of its own, and changes neither the workspace nor the index. Returns
    /// null if the folder has no unsynced work.
    std::unique_ptr<staged_tree> stage();
    /// Returns whether the workspace has changed in the store since the folder's last check-out or sync.
    bool is_behind_store();
    /// Saves any unsynced work as a snapshot, before a restore replaces the folder. Returns a warning that names it, or
    /// an empty string.
    std::string keep_unsynced_work();

    /// Deletes the folder, with any unsynced work.
    void remove();

    [[nodiscard]] std::size_t record_count() const { return index_.records().size(); }

private:
    [[nodiscard]] descriptor open_or_create() const;
    [[nodiscard]] path_resolver open_files(const descriptor& folder) const;
    /// Returns a warning, or an empty string.
    std::string update_from_store(const descriptor& folder, path_resolver& tree, bool rebooted);
    [[nodiscard]] bool folders_unchanged(path_resolver& tree) const;

    store& store_;
    std::string tenant_;
    std::string path_;
    workspace_options limits_;
    std::string boot_id_;
    index index_;
};

} // namespace cofferdam::workspace
