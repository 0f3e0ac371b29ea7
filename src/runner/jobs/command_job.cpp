#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "runner/jobs/job.hpp"
#include "runner/jobs/small_files.hpp"
#include "runner/networking.hpp"
#include "runner/request_parts.hpp"

namespace cofferdam::detail {
namespace {

std::string unwritable_workspace_warning(const container_spec& spec) {
    const auto remedy = spec.workspace->uid == 0
                            ? "it is root's, and commands do not run as root unless asked to. Give it to another user, "
                              "as with 'chown -R " +
                                  spec.user.text() + "'"
                            : std::string{"give its owner permission to write, as with 'chmod u+rwx'"};
    return "the command cannot write to the workspace " + quote(spec.workspace->path) + ": " + remedy +
           ", or ask for a read-only workspace";
}

/// Programs often delete what they were writing before they exit, so their message may be the only trace.
bool ran_out_of_space(const result& outcome, const execution& command) {
    constexpr std::string_view message = "No space left on device";
    const auto end_of = [](std::string_view text) {
        return text.substr(text.size() - std::min(text.size(), 16UL << 10U));
    };
    return (command.finished() && command.finished()->scratch_full) || contains(end_of(outcome.err.data), message) ||
           (outcome.exit_code != 0 && contains(end_of(outcome.out.data), message));
}

void report_command_progress(run& current, const pool_key& key) {
    if (const auto& started = current.command_execution->started(); started && !current.started()) {
        current.outcome.sandboxed = key.engine->capabilities().isolates;
        if (key.spec.workspace && !key.spec.workspace_read_only && !key.spec.workspace_copied &&
            !started->workspace_writable) {
            add_warning(current.outcome, warning_code::workspace_not_writable, unwritable_workspace_warning(key.spec));
        }
        current.outcome.warm = started->warm;
        if (!started->preload_problem.empty()) {
            add_warning(current.outcome, warning_code::preload_failed,
                        "Python has started cold, because its preload failed: " + one_line(started->preload_problem));
        }
        current.mark_started();
    }
    current.progress.notify();
}

} // namespace

awaitable<void> command_job::execute(run& current, exec_target& target) {
    current.op->throw_if_cancelled();
    auto spec = make_command_spec(current.command(), current.settings());
    if (files_go_with_command(current.settings(), target.key().spec)) {
        for (const auto& [path, bytes] : current.settings().files.written) {
            attach_file(spec.command, current.settings().files, path);
        }
    }
    target.adapt_command(spec.command);
    auto& link = target.open_channel();

    const auto tunnel = target.open_tunnel();
    const run_token token{*current.runner, current.settings(), current.outcome.run_id, tunnel.get()};
    token.add_variables(spec.command);
    const scope_exit collect_refusals{[&] {
        if (tunnel) {
            current.outcome.network_refusals = tunnel->take_refusals();
        }
    }};

    const auto on_progress = [&current, &target] { report_command_progress(current, target.key()); };
    current.command_execution =
        std::make_unique<execution>(link, std::move(spec), *current.sink, target.context(), on_progress);
    target.on_command_queued();
    co_await current.command_execution->run(current.outcome);
    if (current.outcome.status == status::cancelled) {
        current.fail({asio::error::operation_aborted, ""});
    }
    if (current.outcome.sandboxed && current.outcome.limit_hit != limit_kind::disk &&
        ran_out_of_space(current.outcome, *current.command_execution)) {
        add_warning(current.outcome, warning_code::scratch_full, "a folder was full: " + std::string{scratch_hint});
    }
    if (current.outcome.status == status::timed_out && current.sink->holds_job_up()) {
        add_warning(
            current.outcome, warning_code::output_unread,
            "the command's output was not being read, which blocks its writes; read it, or call discard_output");
    }
}

} // namespace cofferdam::detail
