#pragma once

#include "base/log.hpp"
#include "engine/prober.hpp"
#include "network/tunnel.hpp"
#include "policy/gateway.hpp"
#include "pool/pool.hpp"
#include "runner/copy_costs.hpp"
#include "runner/image_puller.hpp"
#include "runner/image_watch.hpp"
#include "runner/warm_python.hpp"
#include "scheduler/admission.hpp"
#include "workspace/workspace_lock.hpp"

#include <cofferdam/runner.hpp>

namespace cofferdam::detail {

/// The state that the operations of one `runner` share.
///
/// Thread safety: call only on the runner's strand. The constructor and const members are safe anywhere.
class runner_impl : public std::enable_shared_from_this<runner_impl> {
public:
    using engine_factory = std::function<std::shared_ptr<cofferdam::engine>(const executor& strand, const options&)>;

    /// Throws `std::invalid_argument`.
    runner_impl(executor io_executor, std::shared_ptr<policy::gate> gate, options user_options,
                const engine_factory& make);

    const executor io;
    const executor strand;
    const options config;
    const policy::gateway gateway;
    const optional_logger log;
    const std::shared_ptr<cofferdam::engine> engine;
    const bool isolates = engine->capabilities().isolates; ///< Any thread may read this, unlike the engine.
    const std::shared_ptr<network::shared_state> network_state = network::make_shared_state();
    const std::shared_ptr<image_watch> images = std::make_shared<image_watch>();
    const std::shared_ptr<cofferdam::metrics> metrics = std::make_shared<cofferdam::metrics>();

    /// Where this runner's public operations run. `fallback` is the code for an exception that has none.
    [[nodiscard]] operation_context context_for_operation(errc fallback = errc::start_failed) const {
        return {io, strand, fallback};
    }

    cofferdam::admission& admission() { return admission_; }
    cofferdam::pool& pool() { return *pool_; }
    cofferdam::prober& prober() { return *prober_; }
    image_puller& puller() { return puller_; }
    detail::copy_costs& copy_costs() { return copy_costs_; }

    /// Returns what `prober::info` does, and fits the admission to the engine's memory.
    awaitable<engine_info> describe_engine(operation& op);
    /// Returns the admission's limit on memory as it was before the engine answered.
    [[nodiscard]] std::uint64_t first_max_memory() const { return first_max_memory_; }
    /// Returns whether no run may be admitted before `describe_engine` has been called.
    [[nodiscard]] bool admission_awaits_probe() const { return sizes_admission_by_engine() && !prober_->has_answer(); }

    /// Returns the pool key for a request. This is the only place that can choose the unsandboxed host engine.
    awaitable<pool_key> choose_key(operation& op, const request::settings& settings,
                                   std::optional<host_folder> workspace, std::optional<protocol::python_setup> python);
    /// Throws `errc::engine_unavailable` unless the engine answers.
    awaitable<void> require_engine(operation& op);
    /// Throws `errc::engine_unavailable` if that is why a start has failed, and `cause` itself otherwise.
    awaitable<void> throw_start_failure(operation& op, failure cause);

    /// Awaits the acquisition of a stored workspace or a persistent shell. A run that `must_wait` counts as queued.
    awaitable<void> queue_for_lock(bool must_wait, awaitable<void> acquisition);
    [[nodiscard]] failure queue_full() const;
    /// Call after every change to the admission. It updates the metrics, and the timer that wakes the scheduler.
    void on_queue_changed();
    void wake_scheduler();
    void notify_observer(const run_event& change) const;

    /// Registers a run, a sandbox, a build or a pull, so that a shutdown waits for it, and returns its id. A cancelling
    /// shutdown cancels `op`, unless there is an `on_shutdown`, which then hears of every shutdown.
    std::uint64_t register_work(shared_operation op, std::function<void(shutdown_mode)> on_shutdown = {});
    void unregister_work(std::uint64_t id);
    /// Returns an id for the audit log's records of something that is neither a run nor a sandbox.
    std::string new_run_id() { return gateway.audit().run_name(++last_id_); }

    /// Whether open sandboxes are shut down too. A graceful shutdown leaves them to their owners until its deadline.
    [[nodiscard]] bool closing_sandboxes() const { return closing_sandboxes_; }
    void throw_if_shut_down() const;
    void begin_shutdown(shutdown_mode mode);
    void begin_graceful_shutdown(clock::time_point deadline);
    awaitable<void> wait_for_shutdown(operation& op);
    /// Logs that a sandbox's last sync has failed, since nobody may be waiting for that sandbox.
    void report_failed_sync(const std::string& cause);

private:
    struct registered_work {
        shared_operation op;
        std::function<void(shutdown_mode)> on_shutdown;
    };

    [[nodiscard]] bool sizes_admission_by_engine() const {
        return config.admission.enabled && !config.admission.max_memory;
    }
    static awaitable<void> cancel_work_at(std::shared_ptr<runner_impl> self, clock::time_point deadline);

    std::shared_ptr<cofferdam::engine> host_engine_; ///< Null unless unsandboxed runs are allowed.
    std::shared_ptr<cofferdam::prober> prober_;
    cofferdam::admission admission_;
    std::uint64_t first_max_memory_ = admission_.max().memory;
    std::shared_ptr<cofferdam::pool> pool_;
    image_puller puller_{*this};
    template_variants template_variants_;
    detail::copy_costs copy_costs_;
    std::size_t waiting_for_locks_ = 0;
    clock::time_point next_wake_ = never; ///< The earliest timer that is set to wake the scheduler.
    std::optional<background_task> first_sweep_;

    std::map<std::uint64_t, registered_work> work_;
    std::uint64_t last_id_ = 0;
    bool shutting_down_ = false;
    bool closing_sandboxes_ = false;
    bool sync_failed_in_shutdown_ = false;
};

} // namespace cofferdam::detail
