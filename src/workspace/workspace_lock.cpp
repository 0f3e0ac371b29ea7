#include "workspace/workspace_lock.hpp"

#include "base/background.hpp"
#include "base/text.hpp"

namespace cofferdam::workspace {

using namespace std::chrono_literals;

void check_name(std::string_view what, const std::string& name) {
    if (name.empty() || name.size() > 1024) {
        throw failure{errc::invalid_request,
                      "a stored workspace needs a " + std::string{what} + ", with a name of 1 to 1024 bytes"};
    }
}

awaitable<void> offload_storage(std::function<void()> work) {
    try {
        co_await offload(std::move(work), effort::bulk);
    } catch (const std::exception& thrown) {
        throw failure::from(thrown, errc::store_failed);
    } catch (...) {
        throw failure{errc::store_failed, "the store threw something that is no std::exception"};
    }
}

workspace_lock::workspace_lock(std::shared_ptr<detail::workspaces_impl> from, std::string tenant, const operation& op)
    : depot_(std::move(from)), tenant_(std::move(tenant)),
      place_(depot_->join(
          tenant_, {[strand = op.strand(), wake = op.wake()] { asio::post(strand, [wake] { wake->notify(); }); }})) {}

workspace_lock::~workspace_lock() {
    lock_.reset();
    depot_->leave(tenant_, place_);
}

awaitable<void> workspace_lock::acquire(operation& op, clock::time_point deadline) {
    bool taken = false;
    const std::function<void()> attempt = [&] {
        if (!lock_) {
            lock_ = depot_->kept->lock_for(tenant_);
        }
        taken = lock_->try_take();
    };
    // Another process gives no notice, and a thread that waited for it could not be cancelled.
    for (auto interval = 1ms;;) {
        auto wake_at = deadline;
        if (!must_wait()) {
            co_await offload_storage(attempt);
            interval = std::min(2 * interval, 32ms);
            wake_at = std::min(deadline, after(interval));
        }
        op.throw_if_cancelled();
        if (taken) {
            co_return;
        }
        if (clock::now() >= deadline) {
            throw failure{errc::queue_timeout, "the workspace of " + quote(tenant_) + " did not become free in time"};
        }
        co_await op.pause(wake_at);
    }
}

void workspace_lock::with_mirror(const std::function<void(mirror&)>& work) {
    auto one = depot_->borrow(tenant_);
    work(*one);
    depot_->give_back(tenant_, std::move(one));
}

awaitable<std::string> workspace_lock::check_out(bool for_writing) {
    std::string warning;
    const std::function<void()> work = [&] { with_mirror([&](mirror& one) { warning = one.check_out(for_writing); }); };
    co_await offload_storage(work);
    co_return warning;
}

awaitable<sync_report> workspace_lock::sync(bool last) {
    sync_report report;
    const std::function<void()> work = [&] { with_mirror([&](mirror& one) { report = one.sync(last); }); };
    // A process may change a file while it is being stored.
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
