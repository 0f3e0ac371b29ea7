#pragma once

#include "base/operation.hpp"
#include "workspace/workspaces_impl.hpp"

namespace cofferdam::workspace {

/// Throws `errc::invalid_request` unless `name` can name a tenant or a snapshot, which is `what`.
void check_name(std::string_view what, const std::string& name);

/// The sole use of a tenant's workspace, from `take` until this is destroyed. Within a process turns go in order of
/// construction.
class workspace_lock {
public:
    workspace_lock(std::shared_ptr<detail::workspaces_impl> from, std::string tenant, const operation& op);
    workspace_lock(const workspace_lock&) = delete;
    workspace_lock& operator=(const workspace_lock&) = delete;
    ~workspace_lock();

    /// Whether others of this process are ahead.
    [[nodiscard]] bool must_wait() const { return !depot_->is_first(tenant_, place_); }

    /// Throws on cancellation, `errc::queue_timeout` at the deadline, and `errc::store_failed`.
    awaitable<void> acquire(operation& op, clock::time_point deadline);

    /// Gives a warning, or nothing. Throws `errc::store_failed`.
    awaitable<std::string> check_out(bool for_writing);
    /// Processes may be running unless it is the `last`. A failure is in the report.
    awaitable<sync_report> sync(bool last);

    /// Blocks.
    void with_mirror(const std::function<void(mirror&)>& work);

private:
    std::shared_ptr<detail::workspaces_impl> depot_;
    std::string tenant_;
    std::list<detail::workspaces_impl::waiter>::iterator place_;
    std::unique_ptr<store::lock> lock_;
};

/// Does `work` off the loop. What it throws becomes `errc::store_failed`, unless it is a `failure`.
awaitable<void> offload_storage(std::function<void()> work);

} // namespace cofferdam::workspace
