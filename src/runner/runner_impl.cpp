#include "runner/runner_impl.hpp"

#include "base/background.hpp"
#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "engine/limits.hpp"
#include "engine/make_engine.hpp"
#include "runner/isolation_mode.hpp"
#include "runner/maintenance.hpp"
#include "runner/mounts.hpp"
#include "runner/runner_options.hpp"
#include "runner/validation.hpp"

#include <boost/asio/strand.hpp>

namespace cofferdam::detail {
namespace {

std::shared_ptr<policy::gate> require_gate(std::shared_ptr<policy::gate> gate) {
    if (!gate) {
        throw std::invalid_argument{"a runner needs a policy gate; policy::allow_all() is the open one"};
    }
    return gate;
}

} // namespace

runner_impl::runner_impl(executor io_executor, std::shared_ptr<policy::gate> gate, options user_options,
                         const engine_factory& make)
    : io(std::move(io_executor)), strand(asio::make_strand(io)), config(check_options(std::move(user_options))),
      gateway(require_gate(std::move(gate)), config.policy), log(config.logger), engine(make(strand, config)),
      host_engine_(config.allow_unsandboxed ? make_host_engine(strand, config) : nullptr),
      prober_(std::make_shared<cofferdam::prober>(strand, engine)), admission_(make_admission(config.admission)),
      pool_(std::make_shared<cofferdam::pool>(strand, config, make_pool_limits(config, admission_.max()), metrics)) {
    prepare_context(strand);
}

awaitable<engine_info> runner_impl::describe_engine(operation& op) {
    auto info = co_await prober_->info(op);
    if (sizes_admission_by_engine() && info.memory_bytes != 0 &&
        default_memory_limit(info.memory_bytes) != admission_.max().memory) {
        admission_.set_max_memory(default_memory_limit(info.memory_bytes));
        on_queue_changed();
    }
    co_return info;
}

awaitable<pool_key> runner_impl::choose_key(operation& op, const request::settings& settings,
                                            std::optional<host_folder> workspace,
                                            std::optional<protocol::python_setup> python) {
    const auto info = co_await describe_engine(op);
    if (!info.error.empty() && !(host_engine_ && prober_->finds_no_engine())) {
        throw failure{errc::engine_unavailable, info.error};
    }
    pool_key key;
    key.engine = info.error.empty() ? engine : host_engine_;
    key.spec = make_spec(settings, std::move(workspace));
    key.spec.runtime = config.runtime;
    key.spec.mounts = co_await identify_mounts(settings);
    if (!key.spec.mounts.empty() && !key.engine->capabilities().mounts_local_paths) {
        throw failure{errc::limit_unenforceable, "a mount needs a container engine on this machine; use copy_in"};
    }
    if (key.engine->capabilities().isolates) {
        require_enforceable(key.spec, info);
        key.engine->adapt(key.spec);
        mode_for(settings.isolation).apply(key, settings);
        if (key.reusable && python) {
            key.spec.python = template_variants_.admit(*std::move(python));
        }
        if (!first_sweep_) {
            first_sweep_.emplace(strand, sweep_in_background(shared_from_this()));
        }
    } else if (settings.network.any()) {
        throw failure{errc::limit_unenforceable, "an unsandboxed run cannot be kept to the network that it asks for"};
    }
    co_return key;
}

awaitable<void> runner_impl::require_engine(operation& op) {
    const auto info = co_await describe_engine(op);
    if (!info.error.empty()) {
        throw failure{errc::engine_unavailable, info.error};
    }
}

awaitable<void> runner_impl::throw_start_failure(operation& op, failure cause) {
    if (cause.code() == errc::start_failed) {
        prober_->forget();
        co_await require_engine(op);
    } else if (cause.code() == errc::start_timeout) {
        prober_->forget();
    }
    throw failure{cause};
}

awaitable<void> runner_impl::queue_for_lock(bool must_wait, awaitable<void> acquisition) {
    const std::size_t waits = must_wait ? 1 : 0;
    if (must_wait && admission_.queued() + waiting_for_locks_ >= admission_.max().queued) {
        throw queue_full();
    }
    const auto count = [this](std::size_t waiting) {
        if (std::exchange(waiting_for_locks_, waiting) != waiting) {
            on_queue_changed();
        }
    };
    count(waiting_for_locks_ + waits);
    const scope_exit leave_queue{[&] { count(waiting_for_locks_ - waits); }};
    co_await std::move(acquisition);
}

failure runner_impl::queue_full() const {
    return {errc::queue_full, "the queue is full: " + std::to_string(admission_.max().queued) + " runs wait"};
}

void runner_impl::on_queue_changed() {
    metrics->update([&](stats& current) {
        current.queued = admission_.queued() + waiting_for_locks_;
        current.running = admission_.running();
        current.reserved_memory_bytes = admission_.reserved_memory();
    });
    if (admission_.wake_time() >= next_wake_) {
        return;
    }
    // The timer cannot be cancelled, so it is never set for long. A time in the past must not keep the loop busy.
    const auto now = clock::now();
    next_wake_ = std::clamp<clock::time_point>(admission_.wake_time(), now + std::chrono::milliseconds{1},
                                               now + std::chrono::minutes{1});
    post_later(strand, next_wake_ - now, [weak = weak_from_this(), due = next_wake_] {
        if (const auto self = weak.lock(); self && self->next_wake_ == due) {
            self->next_wake_ = never;
            self->wake_scheduler();
        }
    });
}

void runner_impl::wake_scheduler() {
    admission_.admit_all_that_fit();
    on_queue_changed();
}

void runner_impl::notify_observer(const run_event& change) const {
    try {
        if (config.observer) {
            config.observer(change);
        }
    } catch (const std::exception& thrown) {
        log.warn("the observer threw: " + one_line(thrown.what()));
    } catch (...) {
        log.warn("the observer threw");
    }
}

std::uint64_t runner_impl::register_work(shared_operation op, std::function<void(shutdown_mode)> on_shutdown) {
    work_.emplace_hint(work_.end(), ++last_id_, registered_work{std::move(op), std::move(on_shutdown)});
    return last_id_;
}

void runner_impl::unregister_work(std::uint64_t id) {
    work_.erase(id);
    if (shutting_down_ && work_.empty()) {
        pool_->close();
    }
}

void runner_impl::throw_if_shut_down() const {
    if (shutting_down_) {
        throw failure{errc::shut_down, "the runner is shut down"};
    }
}

void runner_impl::begin_shutdown(shutdown_mode mode) {
    shutting_down_ = closing_sandboxes_ = true;
    for (const auto& [id, work] : work_) {
        if (work.on_shutdown) {
            work.on_shutdown(mode);
        } else if (mode == shutdown_mode::cancel) {
            work.op->cancel(asio::cancellation_type::terminal, cancel_source::shutdown);
        }
    }
    if (work_.empty()) {
        pool_->close();
    }
}

void runner_impl::begin_graceful_shutdown(clock::time_point deadline) {
    shutting_down_ = true;
    for (const auto& [id, work] : work_) {
        // Only a prewarm has no operation, and its containers would serve no run.
        if (!work.op) {
            work.on_shutdown(shutdown_mode::drain);
        }
    }
    if (work_.empty()) {
        pool_->close();
        return;
    }
    spawn(strand, cancel_work_at(shared_from_this(), deadline),
          [self = shared_from_this()](const failure&) { self->begin_shutdown(shutdown_mode::cancel); });
}

awaitable<void> runner_impl::cancel_work_at(std::shared_ptr<runner_impl> self, clock::time_point deadline) {
    const bool in_time = co_await wait_until(self->pool_->changes(), [&] { return self->work_.empty(); }, deadline);
    if (!in_time) {
        self->begin_shutdown(shutdown_mode::cancel);
    }
}

awaitable<void> runner_impl::wait_for_shutdown(operation& op) {
    // The end of the last run closes the pool, which notifies.
    co_await op.wait_until(pool_->changes(), [this] { return work_.empty() && pool_->empty(); });
    auto& removals = pool_->unconfirmed_removals();
    co_await op.wait_until(removals.changes(), [&] { return !removals.busy(); });
    if (first_sweep_) {
        co_await op.wait_until(first_sweep_->changes(), [this] { return first_sweep_->done(); });
    }
    co_await op.wait_until(prober_->changes(), [this] { return !prober_->busy(); });
    if (!removals.empty()) {
        throw failure{errc::stop_unconfirmed, "some containers may be left"};
    }
    if (sync_failed_in_shutdown_) {
        throw failure{errc::sync_failed, "a sandbox's workspace was not synced"};
    }
}

void runner_impl::report_failed_sync(const std::string& cause) {
    log.warn(cause);
    sync_failed_in_shutdown_ = shutting_down_;
}

} // namespace cofferdam::detail
