#include "workspace/workspace_lock.hpp"

#include "base/background.hpp"
#include "workspace/workspace_key.hpp"

namespace cofferdam::workspace {

using namespace std::chrono_literals;

awaitable<void> offload_storage(std::function<void()> work) {
    try {
        co_await offload(std::move(work), effort::bulk);
    } catch (const std::exception& thrown) {
        throw failure::from(thrown, errc::store_failed);
    } catch (...) {
        throw failure{errc::store_failed, "the store threw something that is no std::exception"};
    }
}

workspace_lock::workspace_lock(std::shared_ptr<detail::workspaces_impl> owner, std::string tenant, const operation& op,
                               lock_mode mode)
    : owner_(std::move(owner)), tenant_(std::move(tenant)),
      local_lock_(owner_->tenant_mutex, op.strand(), tenant_, mode), strand_(op.strand()), mode_(mode) {}

workspace_lock::~workspace_lock() {
    // The store's lock is released first, so that the next in the queue finds it free.
    if (owners_ != nullptr) {
        owner_->leave_owners(tenant_);
    }
}

awaitable<void> workspace_lock::acquire(operation& op, clock::time_point deadline) {
    std::optional<watchdog> notice;
    if (owner_->limits.on_wait) {
        notice.emplace(strand_, after(1s), [this] {
            // The key of a snapshot's lock goes on with a NUL and the snapshot's name.
            const auto [tenant, name] = id_of(tenant_);
            const workspace_id shown{tenant.substr(0, tenant.find('\0')), name.substr(0, name.find('\0'))};
            owner_->limits.on_wait("waiting for " + describe_workspace(shown) +
                                   ", which another run, sandbox or operation has");
        });
    }
    bool acquired = co_await local_lock_.acquire(op, deadline);
    if (acquired) {
        acquired = co_await acquire_store_lock(op, deadline);
    }
    if (!acquired) {
        throw failure{errc::workspace_busy, describe_workspace(id_of(tenant_)) + " did not become free in time"};
    }
}

awaitable<bool> workspace_lock::try_acquire(operation& op) {
    if (must_wait()) {
        co_return false;
    }
    co_return co_await acquire_store_lock(op, clock::now());
}

awaitable<bool> workspace_lock::acquire_store_lock(operation& op, clock::time_point deadline) {
    owners_ = &owner_->join_owners(tenant_);
    async_lock among_owners{owners_->mutex, strand_};
    const bool in_time = co_await among_owners.acquire(op, deadline);
    if (!in_time || owners_->has_store_lock) {
        co_return in_time;
    }
    bool& acquired = owners_->has_store_lock;
    const std::function<void()> try_lock = [&] {
        if (!owners_->store_lock) {
            owners_->store_lock = owner_->backing_store->lock_for(tenant_);
        }
        acquired = owners_->store_lock->try_take();
    };
    const condition cancelled = [&] { return op.cancelled(); };
    // The lock is polled: another process sends no notification, and a thread that blocked could not be cancelled.
    for (auto interval = 2ms;; interval = std::min(2 * interval, 32ms)) {
        co_await offload_storage(try_lock);
        op.throw_if_cancelled();
        if (acquired || clock::now() >= deadline) {
            co_return acquired;
        }
        const auto next_try = std::min(deadline, after(interval));
        co_await wait_until(op.changes(), cancelled, next_try);
        op.throw_if_cancelled();
    }
}

void workspace_lock::with_folder(const std::function<void(tenant_folder&)>& work) {
    auto folder = owner_->take_folder(tenant_);
    work(*folder);
    owner_->cache_folder(tenant_, std::move(folder));
}

awaitable<std::string> workspace_lock::check_out(bool for_writing) {
    std::string warning;
    const std::function<void()> work = [&] {
        with_folder([&](tenant_folder& folder) { warning = folder.check_out(for_writing); });
    };
    async_lock among_owners{owners_->mutex, strand_};
    co_await among_owners.acquire();
    if (mode_ == lock_mode::exclusive || !owners_->checked_out) {
        co_await offload_storage(work);
        owners_->checked_out = true;
    }
    co_return warning;
}

awaitable<sync_report> workspace_lock::sync(bool last) {
    sync_report report;
    const std::function<void()> work = [&] { with_folder([&](tenant_folder& folder) { report = folder.sync(last); }); };
    // A running process may change a file while it is being stored, which fails that attempt.
    for (int tries = last ? 1 : 3; tries > 0; --tries) {
        try {
            co_await offload_storage(work);
            break;
        } catch (const failure& thrown) {
            report.error = std::string{"the workspace's changes were not stored, and wait on disk: "} + thrown.what();
        }
    }
    co_return report;
}

} // namespace cofferdam::workspace
