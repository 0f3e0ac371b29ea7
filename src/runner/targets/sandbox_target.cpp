#include "runner/targets/sandbox_target.hpp"

#include "base/text.hpp"
#include "request/overlay.hpp"
#include "runner/request_parts.hpp"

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
    if (!settings.shell.empty() && settings.stack_size != resolved.stack_size) {
        throw failure{errc::invalid_request, "the sandbox was opened with another stack size, which its shells keep"};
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
    co_await sandbox_->ensure_open(*run_->op);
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

awaitable<void> shell_target::prepare() {
    enter(placement::sandbox);
    validate_shell_env(own_env_);
    // The place in the shell's queue is taken before anything can suspend, so that it follows the order of the calls.
    shell_lock_.emplace(sandbox_->shell_mutex, run_->runner->strand, run_->settings().shell);
    return fit_and_validate();
}

awaitable<void> shell_target::wait_until_free() {
    return run_->runner->queue_for_lock(!shell_lock_->owned(), acquire_shell());
}

awaitable<void> shell_target::acquire_shell() {
    const auto timeout = run_->settings().queue_timeout.value_or(run_->runner->config.admission.queue_timeout);
    const bool in_time = co_await shell_lock_->acquire(*run_->op, after(timeout));
    if (!in_time) {
        throw failure{errc::queue_timeout, "the shell was still busy after " + to_text(timeout)};
    }
}

void shell_target::adapt_command(protocol::command& command) {
    sandbox_target::adapt_command(command);
    command.input_size = 0;
    command.shell = run_->settings().shell;
    command.env = to_variables(own_env_);
    command.cwd = own_cwd_;
    command.shell_env = to_variables(sandbox_->resolved_template().env);
    command.shell_cwd = sandbox_->resolved_template().cwd;
}

awaitable<void> shell_target::release() {
    if (const auto* command = run_->command_execution.get();
        command != nullptr && command->finished() && !sandbox_->end_reason()) {
        const auto& name = run_->settings().shell;
        const bool was_known = sandbox_->live_shells.erase(name) > 0;
        if (command->finished()->shell_lost) {
            add_warning(run_->outcome, warning_code::shell_ended,
                        "the shell has ended, as by exit, exec, a signal or a failure under set -e; its "
                        "directory, variables and functions are lost; the next command gets a new shell");
        } else {
            sandbox_->live_shells.insert(name);
            if (was_known && command->started()->new_shell) {
                add_warning(run_->outcome, warning_code::shell_replaced,
                            "the shell was lost since its last command; this one ran in a new shell");
            }
        }
    }
    shell_lock_.reset();
    return sandbox_target::release();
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
