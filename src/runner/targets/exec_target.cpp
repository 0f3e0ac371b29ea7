#include "runner/targets/exec_target.hpp"

namespace cofferdam::detail {

job_context exec_target::context() const {
    return {*run_->op, {guest_timeout(), run_->runner->config.stop_timeout}};
}

bool exec_target::has_request_files_to_fetch() const {
    const auto& files = run_->settings().files;
    return !files.collected.empty() || !files.copied_out.empty();
}

copy_context exec_target::make_copy_context() {
    copy_context made{run_->runner->config, [this]() -> channel& { return open_channel(); }, context()};
    made.disk = run_->settings().disk;
    return made;
}

awaitable<void> exec_target::push_workspace() {
    if (auto* workspace = copier()) {
        run_->op->throw_if_cancelled();
        copy_state_ = copy_state::unknown;
        auto warnings = co_await workspace->push_changes(make_copy_context());
        add_warnings(run_->outcome, std::move(warnings));
        copy_state_ = copy_state::pushed;
    }
}

awaitable<void> exec_target::pull_workspace() {
    const auto mode = copy_state_ == copy_state::pushed ? how_to_pull() : std::nullopt;
    if (!mode) {
        co_return;
    }
    copy_state_ = copy_state::unknown;
    if (container_lost()) {
        add_warning(run_->outcome, warning_code::workspace_changes_lost,
                    "the command's changes to the workspace are lost with its container");
        co_return;
    }
    try {
        auto warnings = co_await copier()->pull_changes(make_copy_context(), *mode);
        copy_state_ = copy_state::unchanged;
        add_warnings(run_->outcome, std::move(warnings));
    } catch (const failure& cause) {
        pull_error_ = cause.what();
        run_->add_error(cause);
    }
}

} // namespace cofferdam::detail
