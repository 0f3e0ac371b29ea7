// The public operations of `runner`.

#include "runner/run.hpp"
#include "runner/validation.hpp"

namespace cofferdam {
namespace detail {
namespace {

awaitable<void> probe_task(shared_operation op, reply<engine_info> done, std::shared_ptr<runner_impl> state,
                           probe_mode mode) {
    if (mode == probe_mode::refresh) {
        state->probes().forget();
    }
    engine_info info;
    error_code error;
    try {
        info = co_await state->probes().ask(*op);
        error = info.error.empty() ? error_code{} : errc::engine_unavailable;
    } catch (const failure& thrown) {
        error = thrown.code();
        info.error = thrown.what();
    }
    done(error, std::move(info));
}

awaitable<void> warm(runner_impl& state, operation& op, request model, std::size_t count, std::size_t& ready) {
    state.throw_if_shut_down();
    validate_container(model.values());
    auto folder = model.values().workspace;
    if (const auto& stored = model.values().stored) {
        workspace::workspace_lock mine{workspaces_impl::of(*stored), model.values().tenant, op};
        co_await mine.acquire(op, clock::time_point::max());
        const auto warning = co_await mine.check_out(false);
        if (!warning.empty()) {
            state.log.warn(warning);
        }
        folder = stored->folder_of(model.values().tenant);
    }
    const auto workspace = co_await find_workspace(folder);
    const auto key = co_await state.choose_key(op, model.values(), workspace);
    state.throw_if_shut_down();
    auto& containers = state.containers();
    containers.keep_warm(key, count);
    const auto before = containers.warmth_of(key);
    for (;;) {
        const auto now = containers.warmth_of(key);
        ready = now.ready;
        if (now.failed) {
            co_await state.explain_start_failure(op, *now.failed);
        }
        // Runs may be taking fresh containers as fast as they come, and a later call may have lowered the count.
        if (now.ready >= now.wanted || before.ready + now.ever_started - before.ever_started >= count || now.no_room) {
            co_return;
        }
        containers.watch(op.wake());
        co_await op.pause();
        state.throw_if_shut_down();
    }
}

/// `work` fills `report` in. What it throws without a code of its own gets `fallback`.
template <class Report>
awaitable<void> report_on(awaitable<void> work, Report& report, reply<Report> done,
                          errc fallback = errc::engine_unavailable) {
    error_code error;
    try {
        co_await std::move(work);
    } catch (const std::exception& thrown) {
        error = failure::from(thrown, fallback).code();
        report.error = thrown.what();
    }
    done(error, std::move(report));
}

awaitable<void> prewarm_task(shared_operation op, reply<container_report> done, std::shared_ptr<runner_impl> state,
                             request model, std::size_t count) {
    container_report report;
    co_await report_on(warm(*state, *op, std::move(model), count, report.containers), report, std::move(done));
}

awaitable<void> sweep_task(shared_operation op, reply<container_report> done, std::shared_ptr<runner_impl> state) {
    container_report report;
    co_await report_on(state->sweep(*op, report.containers), report, std::move(done));
}

awaitable<void> make_network(runner_impl& state, operation& op, std::string name, std::string& gateway) {
    gateway = co_await state.create_network(op, std::move(name));
}

awaitable<void> network_task(shared_operation op, reply<network_report> done, std::shared_ptr<runner_impl> state,
                             std::string name) {
    network_report report;
    co_await report_on(make_network(*state, *op, std::move(name), report.gateway), report, std::move(done));
}

awaitable<void> image_task(shared_operation op, reply<image_report> done, std::shared_ptr<runner_impl> state,
                           std::string name, std::string base) {
    image_report report;
    const auto id = state->enrol(op);
    co_await report_on(state->build_image(*op, std::move(name), std::move(base), report.log), report, std::move(done),
                       errc::build_failed);
    state->discharge(id);
}

awaitable<void> shutdown_task(shared_operation op, reply<> done, std::shared_ptr<runner_impl> state,
                              shutdown_mode mode) {
    state->begin_shutdown(mode);
    error_code error;
    try {
        co_await state->await_shutdown(*op);
    } catch (const failure& thrown) {
        error = thrown.code();
    }
    done(error);
}

} // namespace

void run_command(const std::shared_ptr<runner_impl>& state, request asked, handler<result> done) {
    begin_run(state, nullptr, std::move(asked), std::move(done));
}

void start_command(const std::shared_ptr<runner_impl>& state, request asked, handler<running_command> done) {
    begin_streaming(state, nullptr, std::move(asked), std::move(done));
}

void probe(const std::shared_ptr<runner_impl>& state, probe_mode mode, handler<engine_info> done) {
    launch(state->io, state->strand, std::move(done), probe_task, state, mode);
}

void prewarm(const std::shared_ptr<runner_impl>& state, request model, std::size_t count,
             handler<container_report> done) {
    launch(state->io, state->strand, std::move(done), prewarm_task, state, std::move(model), count);
}

void sweep(const std::shared_ptr<runner_impl>& state, handler<container_report> done) {
    launch(state->io, state->strand, std::move(done), sweep_task, state);
}

void create_network(const std::shared_ptr<runner_impl>& state, std::string name, handler<network_report> done) {
    launch(state->io, state->strand, std::move(done), network_task, state, std::move(name));
}

void build_image(const std::shared_ptr<runner_impl>& state, std::string name, std::string base,
                 handler<image_report> done) {
    launch(state->io, state->strand, std::move(done), image_task, state, std::move(name), std::move(base));
}

void shut_down(const std::shared_ptr<runner_impl>& state, shutdown_mode mode, handler<> done) {
    launch(state->io, state->strand, std::move(done), shutdown_task, state, mode);
}

} // namespace detail

runner::runner(executor_type io, std::shared_ptr<policy::gate> gate, options settings)
    : executor_(std::move(io)),
      state_(std::make_shared<detail::runner_impl>(executor_, std::move(gate), std::move(settings))) {}

runner& runner::operator=(runner&& other) noexcept {
    runner previous{std::move(other)};
    std::swap(executor_, previous.executor_);
    std::swap(state_, previous.state_);
    return *this;
}

runner::~runner() {
    if (state_) {
        const auto strand = state_->strand;
        asio::post(strand, [state = std::move(state_)] { state->begin_shutdown(shutdown_mode::cancel); });
    }
}

stats runner::stats() const {
    return state_->figures->snapshot();
}

} // namespace cofferdam
