#pragma once

#include "connection/execution.hpp"
#include "runner/runner_impl.hpp"

namespace cofferdam::detail {

/// The state of one request from its submission to its result. The steps in pipeline.cpp share it with the public
/// handles, `running_command` and `process`.
///
/// Thread safety: call only on the runner's strand. The constructor and const members are safe anywhere.
class run : public std::enable_shared_from_this<run> {
public:
    /// `parent_sandbox` is null for a run in a container of its own.
    run(std::shared_ptr<runner_impl> owner, const std::shared_ptr<sandbox_impl>& parent_sandbox, request req,
        std::unique_ptr<output_sink> output);

    const std::shared_ptr<runner_impl> runner;
    const std::weak_ptr<sandbox_impl> sandbox; ///< Weak, because a sandbox keeps its background processes.
    const std::string sandbox_id;              ///< Empty for a run in a container of its own.
    const shared_operation op;
    const std::unique_ptr<output_sink> sink;

    result outcome;
    error_code error;
    std::unique_ptr<execution> command_execution; ///< Null until the command is sent to a container.
    /// Notified at the start, at the end, and when output has arrived or input has been taken.
    notifier progress;

    [[nodiscard]] std::uint64_t id() const { return id_; }
    [[nodiscard]] const request::command& command() const { return request_.values(); }
    [[nodiscard]] const request::settings& settings() const { return request_.values(); }
    /// For `exec_target::prepare`. The settings must not change once the policy gate has seen them.
    request::settings& mutable_settings();
    /// Lays the request over a template. Call it before the run is submitted.
    void inherit(const request& base);
    [[nodiscard]] bool started() const { return started_; }
    [[nodiscard]] bool done() const { return done_; }

    // The stages of a run, in order. The observer hears of each.
    void mark_submitted();
    void mark_admitted() const { notify_observer(run_event::kind::admitted); }
    void mark_started();
    void mark_done();

    using phase = std::chrono::microseconds phase_times::*;
    /// Counts the time from now on towards `next`.
    void enter_phase(phase next);

    /// Throws `errc::refused` unless the policy lets the request run.
    awaitable<void> pass_gate();
    /// Call when input cannot be streamed to the command. It adds a warning if an approval is the cause.
    void warn_if_input_withheld();
    /// Writes the outcome to the audit log. A failure is only a warning, since the command has run.
    awaitable<void> audit_outcome();

    /// Makes `cause` the run's result. A cancellation that came from the deadline makes it `timed_out`, and a refusal
    /// by the policy makes it `blocked` or `approval_required`.
    void fail(const failure& cause);
    /// Records a failure that came after the job, and keeps the job's own status and any earlier error code.
    void add_error(const failure& cause);

private:
    void notify_observer(run_event::kind stage) const;

    request request_;
    std::uint64_t id_ = 0;
    clock::time_point submitted_ = clock::now();
    phase phase_ = &phase_times::policy;
    bool input_withheld_ = false;
    bool started_ = false;
    bool done_ = false;
};

} // namespace cofferdam::detail
