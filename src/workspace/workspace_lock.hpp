#pragma once

#include "base/async_mutex.hpp"
#include "workspace/workspaces_impl.hpp"

namespace cofferdam::workspace {

/// Gives the use of a tenant's workspace, alone or with other readers, from `acquire` until this object is destroyed.
///
/// The users of one `workspaces` object get the lock in order of construction. The store's own lock excludes all
/// others, such as other processes.
class workspace_lock {
public:
    /// Joins the queue without waiting. The object must then be used on the strand of `op`. `tenant` is the workspace's
    /// key; see workspace_key.hpp.
    workspace_lock(std::shared_ptr<detail::workspaces_impl> owner, std::string tenant, const operation& op,
                   lock_mode mode = lock_mode::exclusive);
    workspace_lock(const workspace_lock&) = delete;
    workspace_lock& operator=(const workspace_lock&) = delete;
    ~workspace_lock();

    /// Whether another user of the same `workspaces` object is ahead in the queue.
    [[nodiscard]] bool must_wait() const { return !local_lock_.owned(); }

    /// Waits for the lock. Throws on cancellation, `errc::workspace_busy` at the deadline, and `errc::store_failed`.
    awaitable<void> acquire(operation& op, clock::time_point deadline);

    /// Takes the lock if it is free, and returns whether it was.
    awaitable<bool> try_acquire(operation& op);

    /// Updates the tenant's folder from the store, unless another reader has. Returns a warning, or an empty string.
    /// Throws `errc::store_failed`.
    awaitable<std::string> check_out(bool for_writing);
    /// Saves the folder's changes to the store. Unless this is the `last` sync, processes may still be running.
    /// A failure is returned in the report.
    awaitable<sync_report> sync(bool last);

    /// Calls `work` with the tenant's folder. It blocks, and so must be called off the strand.
    void with_folder(const std::function<void(tenant_folder&)>& work);

private:
    /// Returns false at the deadline.
    awaitable<bool> acquire_store_lock(operation& op, clock::time_point deadline);

    std::shared_ptr<detail::workspaces_impl> owner_;
    std::string tenant_;
    async_lock local_lock_;
    executor strand_;
    lock_mode mode_;
    detail::workspace_owners* owners_ = nullptr; ///< Set once `local_lock_` is owned.
};

/// Runs `work` off the strand. What it throws becomes `errc::store_failed`, unless it is a `failure` already.
awaitable<void> offload_storage(std::function<void()> work);

} // namespace cofferdam::workspace
