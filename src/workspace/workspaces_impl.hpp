#pragma once

#include "base/async_mutex.hpp"
#include "base/guarded_path.hpp"
#include "workspace/tenant_folder.hpp"

#include <list>
#include <mutex>

namespace cofferdam::detail {

/// What the owners of one tenant's `workspace_lock` share: one writer, or any number of readers.
struct workspace_owners {
    async_mutex mutex; ///< Guards the other members.
    std::unique_ptr<store::lock> store_lock;
    bool has_store_lock = false;
    bool checked_out = false;
};

/// The state that one `workspaces` object shares with the runs that use it.
///
/// Thread safety: any member may be used from any thread.
class workspaces_impl {
public:
    workspaces_impl(executor io_executor, std::shared_ptr<store> file_store, const std::filesystem::path& folders,
                    workspace_options options);

    static const std::shared_ptr<workspaces_impl>& of(const workspaces& owner) { return owner.state_; }

    const executor io;
    const std::shared_ptr<store> backing_store;
    const workspace_options limits;
    const std::string root;

    /// Orders this object's users of each workspace. The key is the tenant; see `workspace_lock`.
    async_mutex tenant_mutex;

    /// Returns the state of the tenant's present owners, which is new if there are none. The caller must own
    /// `tenant_mutex`, and call `leave_owners` before releasing that.
    workspace_owners& join_owners(const std::string& tenant);
    /// The last owner to leave releases the store's lock.
    void leave_owners(const std::string& tenant);

    /// Returns the path of the tenant's folder. Its name is a hash, so that a tenant's name is never used as a path.
    [[nodiscard]] std::string tenant_path(const std::string& tenant) const;

    /// Takes the tenant's folder out of the cache of recently used ones, which saves reading its index, or makes a new
    /// object. The caller must hold the workspace lock.
    std::unique_ptr<workspace::tenant_folder> take_folder(const std::string& tenant);
    /// Puts the folder into the cache, and evicts the least recently used ones if that is full.
    void cache_folder(const std::string& tenant, std::unique_ptr<workspace::tenant_folder> folder);

private:
    const std::string store_id_;
    std::vector<guarded_path> guarded_;
    std::mutex owners_mutex_;
    /// By tenant, with the number of owners.
    std::map<std::string, std::pair<std::size_t, workspace_owners>> owners_;
    std::mutex cache_mutex_;
    /// The most recently used comes first.
    std::list<std::pair<std::string, std::unique_ptr<workspace::tenant_folder>>> cache_;
};

} // namespace cofferdam::detail
