#include "runner/run.hpp"

#include "request/overlay.hpp"
#include "runner/sandbox_impl.hpp"

namespace cofferdam::detail {
namespace {

std::string_view metric_name_of(error_code error) {
    if (error.category() == error_category()) {
        return to_string(static_cast<errc>(error.value()));
    }
    return error == asio::error::operation_aborted ? "operation_aborted" : "system";
}

awaitable<void> enforce_deadline(std::shared_ptr<run> current, clock::time_point deadline) {
    const bool in_time = co_await wait_until(current->progress, [&] { return current->done(); }, deadline);
    if (!in_time) {
        current->op->cancel(asio::cancellation_type::terminal, cancel_source::deadline);
    }
}

} // namespace

run::run(std::shared_ptr<runner_impl> owner, const std::shared_ptr<sandbox_impl>& parent_sandbox, request req,
         std::unique_ptr<output_sink> output)
    : runner(std::move(owner)), sandbox(parent_sandbox), sandbox_id(parent_sandbox ? parent_sandbox->id : ""),
      op(std::make_shared<operation>(runner->strand)), sink(std::move(output)), request_(std::move(req)) {
    // Whoever gets a handle to live output can also write to stdin, unless the request has all of it. A cell
    // that called `input()` would then wait for someone who only wanted to watch.
    mutable_settings().streams_input = sink->is_live() && !settings().input && settings().interpreter.empty();
}

request::settings& run::mutable_settings() {
    return request_access::values_of(request_);
}

void run::inherit(const request& base) {
    request_ = overlay(base, std::move(request_));
}

void run::notify_observer(run_event::kind stage) const {
    runner->notify_observer(
        {stage, id_, settings().tenant, done_ ? &outcome : nullptr, outcome.run_id, settings().label, sandbox_id});
}

void run::mark_submitted() {
    id_ = runner->register_work(op);
    outcome.run_id = runner->gateway.audit().run_name(id_);
    notify_observer(run_event::kind::submitted);
    // Validation rejects a deadline that is not positive.
    if (const auto limit = settings().deadline; limit && limit->count() > 0) {
        const auto deadline = after(*limit) - (clock::now() - submitted_);
        spawn(runner->strand, enforce_deadline(shared_from_this(), deadline),
              [owner = runner](const failure& cause) { owner->log.warn(cause.what()); });
    }
}

void run::enter_phase(phase next) {
    const auto elapsed = time_since(submitted_);
    outcome.times.*std::exchange(phase_, next) += elapsed - outcome.times.total;
    outcome.times.total = elapsed;
}

void run::mark_started() {
    started_ = true;
    notify_observer(run_event::kind::started);
}

void run::mark_done() {
    enter_phase(phase_);
    // The wait in the queue was a part of getting the container.
    outcome.times.container -= std::min(outcome.times.container, outcome.queued);
    runner->metrics->update([&](stats& current) {
        ++current.outcomes[outcome.status];
        if (error) {
            ++current.errors[std::string{metric_name_of(error)}];
        }
        current.cpu_time += outcome.cpu;
        record(current.total_time, clock::now() - submitted_);
    });
    if (runner->config.logger) {
        runner->log.debug("run " + outcome.run_id + ": " + std::string{to_string(outcome.status)} +
                          (error ? ", " + std::string{metric_name_of(error)} : ""));
    }
    done_ = true;
    notify_observer(run_event::kind::finished);
    progress.notify();
    runner->unregister_work(id_);
}

awaitable<void> run::pass_gate() {
    // A gate that is slow to answer may outlive the run, so it shares the ownership.
    const std::shared_ptr<const request> shared_request{shared_from_this(), &request_};
    const auto answer = co_await runner->gateway.pass(*op, outcome.run_id, shared_request);
    if (answer == policy::permission::approved) {
        // Whoever has approved the request has not seen what will be streamed to it.
        input_withheld_ = std::exchange(mutable_settings().streams_input, false);
    }
}

void run::warn_if_input_withheld() {
    if (std::exchange(input_withheld_, false)) {
        add_warning(outcome, warning_code::input_not_approved,
                    "the command got no input, because an approval covers only input that is given whole with the "
                    "request");
    }
}

awaitable<void> run::audit_outcome() {
    try {
        co_await runner->gateway.audit().record_outcome(sandbox_id, settings(), outcome);
    } catch (const std::exception& thrown) {
        runner->log.warn("run " + outcome.run_id + ": " + thrown.what());
        add_warning(outcome, warning_code::audit_failed, error == errc::audit_failed ? "" : thrown.what());
    }
}

void run::fail(const failure& cause) {
    error = cause.code();
    if (error == errc::refused) {
        error = {};
        outcome.status = cause.awaits_approval() ? status::approval_required : status::blocked;
        outcome.approval_id = cause.approval_id();
        outcome.exit_code = 126;
        outcome.err.data = std::string{cause.what()} + '\n';
        outcome.err.total_bytes = outcome.err.data.size();
        sink->write_refusal(outcome.err.data);
    } else if (error != asio::error::operation_aborted) {
        outcome.status = status::error;
        outcome.error = cause.what();
    } else if (op->source() == cancel_source::deadline) {
        error = {};
        outcome.status = status::timed_out;
        outcome.limit_hit = limit_kind::deadline;
        outcome.error.clear();
    } else {
        outcome.status = status::cancelled;
        outcome.error = op->source() == cancel_source::shutdown ? "the run was cancelled by the runner's shutdown" : "";
    }
}

void run::add_error(const failure& cause) {
    error = error ? error : cause.code();
    outcome.error.append(outcome.error.empty() ? "" : "; ").append(cause.what());
}

} // namespace cofferdam::detail
