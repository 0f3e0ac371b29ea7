#include "runner/targets/sandbox_target.hpp"

#include "request/overlay.hpp"

namespace cofferdam::detail {

using namespace std::chrono_literals;

void sandbox_target::enter(placement where) {
    sandbox_->throw_if_shut_down();
    validate_placement(run_->settings(), where);
    activity_.emplace(sandbox_, sandbox_impl::activity::kind::work);
}

awaitable<void> sandbox_target::fit_and_validate() {
    co_await sandbox_->prepare();
    auto& settings = run_->mutable_settings();
    const auto& resolved = sandbox_->resolved_template();
    if (const auto* row = container_difference(settings, sandbox_->original_template.values(), resolved)) {
        throw failure{errc::invalid_request, "the sandbox was opened with another " + row->field()};
    }
    if (!(settings.shell.empty() && settings.interpreter.empty()) && settings.stack_size != resolved.stack_size) {
        throw failure{errc::invalid_request,
                      "the sandbox was opened with another stack size, which its shells and interpreters keep"};
    }
    validate_command(run_->command(), settings, run_->runner->config);
    // Each of these has two spellings, and the policy sees the sandbox's.
    settings.workspace = resolved.workspace;
    settings.mounts = resolved.mounts;
    settings.writable_root = resolved.writable_root;
}

awaitable<void> sandbox_target::prepare() {
    enter(placement::sandbox);
    return fit_and_validate();
}

awaitable<void> sandbox_target::acquire() {
    const auto entered = clock::now();
    co_await activity_.value().wait_for_turn(*run_->op);
    co_await sandbox_->ensure_open(*run_->op, run_->settings().approval_token);
    co_await wait_until_free();
    run_->outcome.queued = time_since(entered);
    run_->mark_admitted();
}

channel& sandbox_target::open_channel() {
    channel_ = sandbox_->open_channel_for_fetch(run_->id());
    return *channel_;
}

void sandbox_target::on_command_queued() {
    if (has_request_files_to_fetch()) {
        sandbox_->begin_pending_fetch(run_->id(), [this] {
            stopped_by_close_ = true;
            run_->command_execution->abort();
        });
    }
}

std::chrono::milliseconds sandbox_target::guest_timeout() const {
    return copier() != nullptr || has_request_files_to_fetch() ? guest_timeout_with_files : sandbox_impl::guest_timeout;
}

std::optional<pull_mode> sandbox_target::how_to_pull() const {
    // A sandbox that is closing does the last pull itself.
    return sandbox_->end_reason() ? std::nullopt : std::optional{pull_mode::keep_running};
}

awaitable<void> sandbox_target::release() {
    activity_.reset();
    channel_.reset();
    sandbox_->end_pending_fetch(run_->id());
    if (reports_warnings()) {
        add_warnings(run_->outcome, sandbox_->take_warnings());
    } else {
        sandbox_->keep_warnings(run_->outcome.warnings);
    }
    blame_sandbox_if_ended();
    sandbox_->close_if_drained();
    co_return;
}

void sandbox_target::blame_sandbox_if_ended() {
    auto& outcome = run_->outcome;
    const bool was_open = !sandbox_->end_reason();
    const bool stopped = outcome.status == status::timed_out || outcome.status == status::cancelled;
    sandbox_->close_if_lost(stopped ? "it was destroyed, since a command could not be stopped by itself"
                                    : outcome.error);
    const auto& end_reason = sandbox_->end_reason();
    const auto error = run_->error;
    const bool cut_off = error == errc::container_lost || error == errc::evicted || error == errc::attach_failed ||
                         (stopped_by_close_ && outcome.status == status::cancelled);
    if (end_reason && cut_off) {
        run_->fail(run_->op->interrupted() ? failure{asio::error::operation_aborted, ""} : *end_reason);
    } else if (end_reason && was_open && (stopped || outcome.status == status::out_of_memory)) {
        add_warning(outcome, warning_code::sandbox_destroyed, end_reason->what());
    }
}

awaitable<void> background_target::prepare() {
    enter(placement::background);
    co_await fit_and_validate();
    if (!has_own_timeout_) {
        run_->mutable_settings().timeout = sandbox_->lifetime() + 1min;
    }
}

awaitable<void> background_target::acquire() {
    co_await sandbox_target::acquire();
    sandbox_->add_process(run_);
    activity_.reset();
    sandbox_->close_if_drained();
}

} // namespace cofferdam::detail
