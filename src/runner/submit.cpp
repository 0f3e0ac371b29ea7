// Where every run begins. Each public operation chooses a sink, a target and a job here, and hands them to the
// pipeline.

#include "request/overlay.hpp"
#include "runner/file_access.hpp"
#include "runner/impl_access.hpp"
#include "runner/pipeline.hpp"
#include "runner/request_parts.hpp"
#include "runner/targets/container_target.hpp"
#include "runner/targets/resident_target.hpp"

namespace cofferdam::detail {
namespace {

using shared_sandbox = std::shared_ptr<sandbox_impl>;

/// A run with the target and the job that were chosen for it.
struct run_plan {
    std::shared_ptr<run> state;
    std::shared_ptr<exec_target> target;
    std::shared_ptr<job> work;

    [[nodiscard]] awaitable<void> perform() const { return perform_run(state, target, work); }
};

template <class Sink>
std::shared_ptr<run> make_run(const std::shared_ptr<runner_impl>& runner, const shared_sandbox& parent_sandbox,
                              request req) {
    return std::make_shared<run>(runner, parent_sandbox, std::move(req), std::make_unique<Sink>());
}

/// The run inherits before it is submitted, so that its deadline counts from then, and its first event has its tenant.
template <class Target>
std::shared_ptr<exec_target> enter_sandbox(const std::shared_ptr<run>& state, const shared_sandbox& parent_sandbox) {
    auto target = std::make_shared<Target>(state, parent_sandbox);
    state->inherit(parent_sandbox->command_defaults);
    return target;
}

std::shared_ptr<exec_target> choose_target(const std::shared_ptr<run>& state, const shared_sandbox& parent_sandbox) {
    if (!parent_sandbox) {
        return std::make_shared<container_target>(state);
    }
    if (!state->settings().interpreter.empty()) {
        return enter_sandbox<interpreter_target>(state, parent_sandbox);
    }
    return state->settings().shell.empty() ? enter_sandbox<sandbox_target>(state, parent_sandbox)
                                           : enter_sandbox<shell_target>(state, parent_sandbox);
}

/// A sandbox's deadline is for its commands, and not for file operations or background processes.
request without_inherited_deadline(request req) {
    return overlay(request{}.deadline(std::nullopt), std::move(req));
}

template <class Sink>
run_plan plan_command(const std::shared_ptr<runner_impl>& runner, const shared_sandbox& parent_sandbox, request req) {
    const auto state = make_run<Sink>(runner, parent_sandbox, std::move(req));
    return {state, choose_target(state, parent_sandbox), std::make_shared<command_job>()};
}

run_plan plan_file_operation(const std::shared_ptr<runner_impl>& runner, const shared_sandbox& parent_sandbox,
                             request req, file_operation file_op) {
    req.input(take_input(file_op));
    auto file = make_file_request(file_op, *req.values().input, runner->config);
    describe_for_policy(req, file, file_op.host_path, runner->config);
    if (!parent_sandbox) {
        req.shell({});
    }
    const auto state = make_run<buffered_sink>(runner, parent_sandbox, without_inherited_deadline(std::move(req)));
    return {state, choose_target(state, parent_sandbox),
            std::make_shared<file_job>(std::move(file), std::move(file_op.host_path))};
}

awaitable<error_code> complete_run(const run_plan& plan, result& outcome) {
    co_await plan.perform();
    outcome = std::move(plan.state->outcome);
    co_return plan.state->error;
}

awaitable<error_code> complete_run(const run_plan& plan, file_result& done) {
    const auto error = co_await complete_run(plan, done.run);
    done.report = std::move(static_cast<file_job&>(*plan.work).report);
    done.report.approval_id = done.run.approval_id;
    const bool refused = done.run.status == status::blocked || done.run.status == status::approval_required;
    // A refusal's reason is the run's stderr, which ends with a line break.
    done.report.error = refused ? done.run.err.data.substr(0, done.run.err.data.size() - 1) : done.run.error;
    if (!error && done.run.limit_hit == limit_kind::deadline) {
        done.run.error = done.report.error = "the deadline passed before the operation was done";
        co_return make_error_code(boost::system::errc::timed_out);
    }
    co_return refused ? errc::refused : error;
}

awaitable<error_code> complete_run(const run_plan& plan, file_report& report) {
    file_result done;
    const auto error = co_await complete_run(plan, done);
    report = std::move(done.report);
    co_return error;
}

/// Performs the run, and completes `done` at its end. The handler's cancellation goes straight to the run.
template <class Value>
void submit(const run_plan& plan, handler<Value> done) {
    start_operation<Value>(plan.state->runner->context_for_operation(), plan.state->op, std::move(done),
                           [plan](operation&, Value& value) { return complete_run(plan, value); });
}

/// Waits until the run has started, or has ended without starting. Meanwhile it passes the cancellation of `op` on.
awaitable<error_code> wait_for_start(operation& op, std::shared_ptr<run> state) {
    const auto is_running = [&] { return state->started() && !op.interrupted(); };
    const auto settled = [&] {
        if ((op.requested() & ~state->op->requested()) != asio::cancellation_type::none) {
            state->op->cancel(op.requested());
        }
        return state->done() || is_running();
    };
    co_await wait_until(op.changes(), state->progress, settled);
    // What goes wrong after the start is for `async_wait` to report.
    co_return is_running() ? error_code{} : state->error;
}

/// Performs the run in the background, and completes `done` with a handle once the command has started.
template <class Handle>
void submit_for_handle(const run_plan& plan, handler<Handle> done) {
    const auto& runner = plan.state->runner;
    spawn(runner->strand, plan.perform(), [runner](const failure& cause) { runner->log.warn(cause.what()); });
    const auto start = [](operation& op, Handle& handle, const std::shared_ptr<run>& state) {
        handle = impl_access::make<Handle>(state, state->runner->io);
        return wait_for_start(op, state);
    };
    start_operation(runner->context_for_operation(), std::move(done), start, plan.state);
}

} // namespace

void run_command(const std::shared_ptr<runner_impl>& impl, request req, handler<result> done) {
    submit(plan_command<buffered_sink>(impl, nullptr, std::move(req)), std::move(done));
}

void start_command(const std::shared_ptr<runner_impl>& impl, request req, handler<running_command> done) {
    submit_for_handle(plan_command<stream_sink>(impl, nullptr, std::move(req)), std::move(done));
}

void run_in_sandbox(const std::shared_ptr<sandbox_impl>& impl, request req, handler<result> done) {
    submit(plan_command<buffered_sink>(impl->runner, impl, std::move(req)), std::move(done));
}

void start_in_sandbox(const std::shared_ptr<sandbox_impl>& impl, request req, handler<running_command> done) {
    submit_for_handle(plan_command<stream_sink>(impl->runner, impl, std::move(req)), std::move(done));
}

void spawn_in_sandbox(const std::shared_ptr<sandbox_impl>& impl, request req, handler<process> done) {
    const auto state = make_run<log_sink>(impl->runner, impl, without_inherited_deadline(std::move(req)));
    submit_for_handle({state, enter_sandbox<background_target>(state, impl), std::make_shared<command_job>()},
                      std::move(done));
}

void run_file_operation(const std::shared_ptr<sandbox_impl>& impl, file_operation file_op, handler<file_report> done) {
    auto req = request{}.approval_token(std::move(file_op.approval_token));
    if (!file_op.user.empty()) {
        req.user(std::move(file_op.user));
    }
    submit(plan_file_operation(impl->runner, impl, std::move(req), std::move(file_op)), std::move(done));
}

void run_file_operation(runner& owner, sandbox* parent_sandbox, request req, file_operation file_op,
                        handler<file_result> done) {
    const auto sandbox_state = parent_sandbox != nullptr ? impl_access::impl_of(*parent_sandbox) : nullptr;
    submit(plan_file_operation(impl_access::impl_of(owner), sandbox_state, std::move(req), std::move(file_op)),
           std::move(done));
}

} // namespace cofferdam::detail
