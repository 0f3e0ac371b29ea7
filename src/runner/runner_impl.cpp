#include "runner/runner_impl.hpp"

#include "base/background.hpp"
#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "engine/docker/image_build.hpp"
#include "runner/validation.hpp"

#include <cofferdam/tokens.hpp>

#include <boost/asio/strand.hpp>

#include <sched.h>

namespace cofferdam::detail {
namespace {

using namespace std::chrono_literals;

std::size_t usable_cores() {
    cpu_set_t allowed;
    return ::sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? static_cast<std::size_t>(CPU_COUNT(&allowed)) : 1;
}

options checked(options chosen, bool has_gate) {
    const auto require = [](bool holds, const std::string& rule) {
        if (!holds) {
            throw std::invalid_argument{rule};
        }
    };
    require(has_gate, "a runner needs a policy gate; policy::allow_all() is the open one");
    require(chosen.engine != engine_kind::host || chosen.allow_unsandboxed,
            "the host engine has no sandbox, and needs allow_unsandboxed");
    require(!chosen.docker_program.empty(), "docker_program is empty");
    require(chosen.admission.max_running != 0U, "max_running must be at least 1");
    require(chosen.pool.max_containers != 0U, "max_containers must be at least 1");
    require(chosen.pool.max_starting != 0U, "max_starting must be at least 1");
    for (const auto& gap : chosen.kubernetes.accepted_gaps) {
        require(gap == "network-policy" || gap == "pids" || gap == "oom-group",
                "there is no gap " + quote(gap) + "; they are network-policy, pids and oom-group");
    }
    require(chosen.kubernetes.cpu_request > 0 && chosen.kubernetes.cpu_request < 1e6, "cpu_request must be above 0");
    auto& network = chosen.network;
    require(network.max_connections >= 1 && network.max_connections <= 1000, "max_connections must be from 1 to 1000");
    require(network.max_header_bytes >= 1024 && network.max_header_bytes <= 60UL << 10U,
            "max_header_bytes must be from 1 to 60 KiB");
    network.tokens = network.tokens ? network.tokens : std::make_shared<tokens>();
    require(std::min({network.connect_timeout, chosen.probe_timeout, chosen.start_timeout, chosen.stop_timeout,
                      chosen.max_timeout, chosen.pool.idle_timeout, chosen.pool.lifetime, chosen.policy.gate_timeout,
                      chosen.policy.approver_timeout}) > 0ms &&
                chosen.admission.queue_timeout >= 0ms,
            "timeouts and the lifetime must be above 0");
    // Sums of these must not overflow.
    for (auto* time : {&chosen.max_timeout, &chosen.pool.idle_timeout, &chosen.pool.lifetime}) {
        *time = std::min<std::chrono::milliseconds>(*time, std::chrono::years{10});
    }
    return chosen;
}

admission make_admission(const admission_options& chosen) {
    if (!chosen.enabled) {
        return {{}, schedulers::first_come_first_served()};
    }
    return {{.running = chosen.max_running.value_or(16 * usable_cores()),
             .memory = chosen.max_memory.value_or(default_memory_limit()),
             .queued = chosen.max_queued},
            chosen.scheduler ? chosen.scheduler : schedulers::first_come_first_served()};
}

pool::limits pool_limits(const options& chosen, const admission& admissions) {
    constexpr std::size_t plenty = 1UL << 30U;
    const auto by_default = chosen.admission.enabled ? 2 * std::min(admissions.most().running, plenty) : 1024;
    return {.containers = chosen.pool.max_containers.value_or(by_default),
            .starting = std::min(chosen.pool.max_starting.value_or(std::max(4UL, 2 * usable_cores())), plenty)};
}

std::shared_ptr<engine> make_engine(const executor& strand, const options& chosen) {
    switch (chosen.engine) {
    case engine_kind::docker_api:
        return make_docker_api_engine(strand, chosen);
    case engine_kind::kubernetes:
        return make_kubernetes_engine(strand, chosen);
    case engine_kind::host:
        return make_host_engine(strand, chosen);
    case engine_kind::docker_cli:
        break;
    }
    return make_docker_cli_engine(strand, chosen);
}

} // namespace

runner_impl::runner_impl(executor io_executor, std::shared_ptr<policy::gate> policy_gate, options chosen)
    : io(std::move(io_executor)), strand(asio::make_strand(io)),
      settings(checked(std::move(chosen), policy_gate != nullptr)), gateway(std::move(policy_gate), settings.policy),
      log(settings.logger), engine_(make_engine(strand, settings)),
      host_(settings.allow_unsandboxed ? make_host_engine(strand, settings) : nullptr),
      prober_(std::make_shared<prober>(strand, engine_)), admission_(make_admission(settings.admission)),
      pool_(std::make_shared<pool>(strand, settings, pool_limits(settings, admission_), figures)) {
    prepare_context(strand);
}

std::uint64_t runner_impl::enrol(shared_operation op, std::function<void(shutdown_mode)> on_shutdown) {
    in_flight_.emplace_hint(in_flight_.end(), ++last_id_, enrolment{std::move(op), std::move(on_shutdown)});
    return last_id_;
}

void runner_impl::discharge(std::uint64_t id) {
    in_flight_.erase(id);
    if (closing_ && in_flight_.empty()) {
        pool_->close();
    }
}

void runner_impl::throw_if_shut_down() const {
    if (closing_) {
        throw failure{errc::shut_down, "the runner is shut down"};
    }
}

void runner_impl::report_failed_sync(const std::string& cause) {
    log.warn(cause);
    last_sync_failed_ = closing_;
}

awaitable<pool_key> runner_impl::choose_key(operation& op, const request::settings& asked,
                                            std::optional<host_folder> workspace) {
    const auto info = co_await prober_->ask(op);
    if (!info.error.empty() && !(host_ && prober_->finds_no_engine())) {
        throw failure{errc::engine_unavailable, info.error};
    }
    pool_key key;
    key.from = info.error.empty() ? engine_ : host_;
    key.spec = make_spec(asked, std::move(workspace));
    key.spec.runtime = settings.runtime;
    if (key.from->isolates()) {
        require_enforceable(key.spec, info);
        key.reusable = asked.isolation == isolation::reuse;
        if (key.reusable) {
            key.tenant = asked.tenant;
            key.network = asked.network;
        }
        if (!std::exchange(swept_, true)) {
            sweeping_ = true;
            spawn(strand, first_sweep(shared_from_this()));
        }
    } else if (asked.network.any()) {
        throw failure{errc::limit_unenforceable, "an unsandboxed run cannot be kept to the network that it asks for"};
    }
    co_return key;
}

awaitable<void> runner_impl::explain_start_failure(operation& op, failure failed) {
    if (failed.code() == errc::start_failed) {
        prober_->forget();
        co_await require_engine(op);
    } else if (failed.code() == errc::start_timeout) {
        prober_->forget();
    }
    throw failure{failed};
}

awaitable<void> runner_impl::require_engine(operation& op) {
    const auto info = co_await prober_->ask(op);
    if (!info.error.empty()) {
        throw failure{errc::engine_unavailable, info.error};
    }
}

awaitable<std::string> runner_impl::create_network(operation& op, std::string name) {
    validate_network_name(name);
    co_await require_engine(op);
    co_return co_await engine_->create_network(std::move(name));
}

awaitable<void> runner_impl::build_image(operation& op, std::string name, std::string base, std::string& said) {
    throw_if_shut_down();
    if (settings.engine != engine_kind::docker_cli && settings.engine != engine_kind::docker_api) {
        throw failure{errc::invalid_request, "only a Docker engine builds images"};
    }
    validate_image_name(name);
    if (!base.empty()) {
        validate_image_name(base);
    }
    co_await require_engine(op);
    co_await run_image_build(op, image_build_command(settings, name, base), said);
}

awaitable<void> runner_impl::sweep(operation& op, std::size_t& removed) {
    co_await require_engine(op);
    const auto names = co_await engine_->find_leftovers();
    std::string trouble;
    for (const auto& name : names) {
        op.throw_if_cancelled();
        const auto end = co_await engine_->remove(name);
        if (end.gone) {
            log.debug("removed " + name + ": its owner is dead");
            ++removed;
        } else {
            trouble = "cannot remove " + name + ": " + end.message;
        }
    }
    if (!trouble.empty()) {
        throw failure{errc::stop_unconfirmed, trouble};
    }
}

awaitable<void> runner_impl::first_sweep(std::shared_ptr<runner_impl> self) {
    operation op{self->strand};
    std::size_t removed = 0;
    try {
        co_await self->sweep(op, removed);
    } catch (const std::exception& thrown) {
        self->log.warn(std::string{"cannot sweep the leftovers of dead owners: "} + thrown.what());
    }
    self->sweeping_ = false;
    self->shutdown_watchers_.notify();
}

void runner_impl::begin_shutdown(shutdown_mode mode) {
    closing_ = true;
    for (const auto& [id, one] : in_flight_) {
        if (one.on_shutdown) {
            one.on_shutdown(mode);
        } else if (mode == shutdown_mode::cancel) {
            one.op->cancel(asio::cancellation_type::terminal);
        }
    }
    if (in_flight_.empty()) {
        pool_->close();
    }
}

awaitable<void> runner_impl::await_shutdown(operation& op) {
    while (!in_flight_.empty() || !pool_->empty() || pool_->unconfirmed().busy() || sweeping_ || prober_->busy()) {
        // The pool is closed, and so has news, when the last run ends.
        if (!in_flight_.empty() || !pool_->empty()) {
            pool_->watch(op.wake());
        } else if (pool_->unconfirmed().busy()) {
            pool_->unconfirmed().watch(op.wake());
        } else if (sweeping_) {
            shutdown_watchers_.add(op.wake());
        } else {
            prober_->watch(op.wake());
        }
        co_await op.pause();
    }
    if (!pool_->unconfirmed().empty()) {
        throw failure{errc::stop_unconfirmed, "some containers may be left"};
    }
    if (last_sync_failed_) {
        throw failure{errc::sync_failed, "a sandbox's workspace was not synced"};
    }
}

awaitable<void> runner_impl::await_turn(operation& op, workspace::workspace_lock& one, clock::time_point deadline) {
    const std::size_t waits = one.must_wait() ? 1 : 0;
    if (waits > 0 && admission_.queued() + awaiting_turns_ >= admission_.most().queued) {
        throw queue_full();
    }
    awaiting_turns_ += waits;
    publish_queue();
    const scope_exit count_out{[&] { awaiting_turns_ -= waits; }};
    co_await one.acquire(op, deadline);
}

failure runner_impl::queue_full() const {
    return {errc::queue_full, "the queue is full: " + std::to_string(admission_.most().queued) + " runs wait"};
}

void runner_impl::publish_queue() {
    figures->update([&](stats& all) {
        all.queued = admission_.queued() + awaiting_turns_;
        all.running = admission_.running();
        all.reserved_memory_bytes = admission_.reserved_memory();
    });
}

void runner_impl::tell_observer(const run_event& news) const {
    try {
        if (settings.observer) {
            settings.observer(news);
        }
    } catch (const std::exception& thrown) {
        log.warn("the observer threw: " + one_line(thrown.what()));
    } catch (...) {
        log.warn("the observer threw");
    }
}

awaitable<std::optional<host_folder>> find_workspace(std::optional<std::filesystem::path> path) {
    std::optional<host_folder> found;
    if (path) {
        const std::function<void()> look = [&] { found = resolve_workspace(*path); };
        co_await offload(look);
    }
    co_return found;
}

} // namespace cofferdam::detail
