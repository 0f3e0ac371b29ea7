#pragma once

#include "engine/prober.hpp"
#include "network/upstream.hpp"
#include "policy/gateway.hpp"
#include "pool/pool.hpp"
#include "scheduler/admission.hpp"
#include "workspace/workspace_lock.hpp"

#include <cofferdam/runner.hpp>

#include <map>

namespace cofferdam::detail {

/// What the operations of one runner share. But for its constructor and its constant members, on the strand.
class runner_impl : public std::enable_shared_from_this<runner_impl> {
public:
    runner_impl(executor io_executor, std::shared_ptr<policy::gate> policy_gate, options chosen);

    const executor io;
    const executor strand;
    const options settings;
    const policy::gateway gateway;
    const optional_logger log;
    const std::shared_ptr<network::trust> roots = network::make_trust();
    const std::shared_ptr<metrics> figures = std::make_shared<metrics>();

    admission& admissions() { return admission_; }
    pool& containers() { return *pool_; }
    prober& probes() { return *prober_; }

    /// Counts a run as in flight, so that a shutdown cancels or awaits it. Gives its id.
    /// A sandbox, which no coroutine waits for, hears of a shutdown through `on_shutdown`.
    std::uint64_t enrol(shared_operation op, std::function<void(shutdown_mode)> on_shutdown = {});
    void discharge(std::uint64_t id);
    [[nodiscard]] bool closing() const { return closing_; }
    void throw_if_shut_down() const;
    /// Of a sandbox that was closed, perhaps with nobody waiting.
    void report_failed_sync(const std::string& cause);

    /// Which containers may serve `asked`. This is the only place that can choose the host.
    awaitable<pool_key> choose_key(operation& op, const request::settings& asked, std::optional<host_folder> workspace);

    /// Throws `errc::engine_unavailable` if that is why `failed` happened, and `failed` itself otherwise.
    awaitable<void> explain_start_failure(operation& op, failure failed);

    /// Gives the host's address on it.
    awaitable<std::string> create_network(operation& op, std::string name);

    awaitable<void> build_image(operation& op, std::string name, std::string base, std::string& said);

    /// Removes the leftovers of dead owners, counting them in `removed`.
    awaitable<void> sweep(operation& op, std::size_t& removed);

    void begin_shutdown(shutdown_mode mode);
    awaitable<void> await_shutdown(operation& op);

    /// Takes `one`, counting its wait against the queue's limit.
    awaitable<void> await_turn(operation& op, workspace::workspace_lock& one, clock::time_point deadline);

    [[nodiscard]] failure queue_full() const;
    void publish_queue();
    void tell_observer(const run_event& news) const;

private:
    awaitable<void> require_engine(operation& op);
    static awaitable<void> first_sweep(std::shared_ptr<runner_impl> self);

    std::shared_ptr<engine> engine_;
    std::shared_ptr<engine> host_; ///< Null unless unsandboxed runs are allowed.
    std::shared_ptr<prober> prober_;
    admission admission_;
    std::shared_ptr<pool> pool_;

    struct enrolment {
        shared_operation op;
        std::function<void(shutdown_mode)> on_shutdown;
    };
    std::map<std::uint64_t, enrolment> in_flight_;
    std::uint64_t last_id_ = 0;
    std::size_t awaiting_turns_ = 0;
    bool swept_ = false;
    bool sweeping_ = false;
    bool closing_ = false;
    bool last_sync_failed_ = false; ///< Of a sandbox, during the shutdown.
    watchers shutdown_watchers_;
};

/// Looks at a workspace, if there is one, off the loop.
awaitable<std::optional<host_folder>> find_workspace(std::optional<std::filesystem::path> path);

} // namespace cofferdam::detail
