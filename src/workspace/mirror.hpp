#pragma once

#include "workspace/index.hpp"

#include <cofferdam/workspaces.hpp>

namespace cofferdam::workspace {

/// In a tenant's home, beside its index.
inline constexpr const char* files_folder = "files";

/// Whether commands may have changed the files in `home` since its last sync. It blocks, and needs no turn.
bool may_be_unsynced(const std::string& home);

/// A tenant's folder, and what is known of it. Its user has the tenant's turn. Every function blocks; after one has
/// thrown, the object must not be used again.
class mirror {
public:
    mirror(store& kept, std::string tenant, std::string home, const workspace_options& most);

    /// Brings the folder up to date, around any unsynced work. Gives a warning, or nothing.
    std::string check_out(bool for_writing);

    /// After `hydrate`. With `last`, no command can change the folder until the next `hydrate`.
    sync_report sync(bool last);

    void remove();

    [[nodiscard]] std::size_t size() const { return index_.records().size(); }

private:
    [[nodiscard]] descriptor make_home() const;
    [[nodiscard]] cursor open(const descriptor& home) const;
    std::string catch_up(const descriptor& home, cursor& tree, bool rebooted);
    [[nodiscard]] bool folders_unchanged(cursor& tree) const;
    std::string keep_stored_version(const std::vector<std::string>& conflicts);

    store& kept_;
    std::string tenant_;
    std::string home_;
    workspace_options most_;
    std::string boot_;
    index index_;
};

} // namespace cofferdam::workspace
