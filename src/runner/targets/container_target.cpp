#include "runner/targets/container_target.hpp"

#include "base/background.hpp"
#include "connection/saved_folders.hpp"
#include "runner/networking.hpp"
#include "runner/validation.hpp"

#include <cstdio>

namespace cofferdam::detail {

awaitable<void> container_target::prepare() {
    const auto& settings = run_->settings();
    run_->runner->throw_if_shut_down();
    validate_placement(settings, placement::own_container);
    validate_command(run_->command(), settings, run_->runner->config);
    validate_container(settings);
    validate_tenant(settings, run_->runner->config);
    workspace_ = co_await resolve_request_workspace(run_->mutable_settings());
}

awaitable<void> container_target::acquire() {
    const std::function<void()> on_admitted = [this] { run_->mark_admitted(); };
    lease_.emplace(*run_->runner, *run_->op, run_->settings(), run_->id(), run_->outcome.run_id,
                   container_lease::holder::run);
    if (run_->command().warm_python) {
        lease_->ask_for_python(make_python_setup(run_->command(), run_->settings()));
    }
    co_await lease_->acquire(std::move(workspace_), run_->outcome, on_admitted);
    run_->op->throw_if_cancelled();
    if (!key().engine->capabilities().isolates) {
        co_await warn_that_run_is_unsandboxed();
    }
    if (connection().has_saved_home) {
        co_await restore_home(open_channel(), context(), key().spec);
    }
}

awaitable<void> container_target::warn_that_run_is_unsandboxed() {
    co_await run_->runner->gateway.audit().record_unsandboxed(run_->outcome.run_id, run_->settings());
    add_warning(run_->outcome, warning_code::unsandboxed, unsandboxed_warning);
    run_->runner->log.warn(unsandboxed_warning);
    const std::function<void()> warn_on_stderr = [] {
        const auto line = "cofferdam: " + std::string{unsandboxed_warning} + '\n';
        static_cast<void>(std::fputs(line.c_str(), stderr));
    };
    co_await offload(warn_on_stderr);
}

channel& container_target::open_channel() {
    if (connection().reset_requested()) {
        throw std::logic_error{"a job was to be sent to a container that has been reset"};
    }
    used_ = true;
    return connection();
}

std::shared_ptr<network::tunnel> container_target::open_tunnel() {
    return detail::open_tunnel(run_->runner, lease_->connection(), run_->settings(), run_->outcome.run_id);
}

std::optional<pull_mode> container_target::how_to_pull() const {
    const auto* command = run_->command_execution.get();
    if (command == nullptr || !key().spec.keeps_workspace()) {
        return pull_mode::last;
    }
    const auto& report = command->finished();
    return report && report->workspace_intact ? std::nullopt : std::optional{pull_mode::last};
}

bool container_target::has_files_to_fetch() const {
    return copier() != nullptr || has_request_files_to_fetch();
}

void container_target::on_command_queued() {
    // The pool resets the container on release in any case. Asking now saves that round trip.
    if (key().reusable && !has_files_to_fetch()) {
        connection().request_reset();
    }
}

std::chrono::milliseconds container_target::guest_timeout() const {
    if (has_files_to_fetch()) {
        return guest_timeout_with_files;
    }
    // On the host, only the guest knows which processes are the command's.
    const bool worth_keeping = key().reusable || !key().engine->capabilities().isolates;
    return std::chrono::seconds{worth_keeping ? 1 : 0};
}

container_state container_target::state_of_container() const {
    if (!used_) {
        return container_state::unused;
    }
    const bool ended_cleanly = !connection().job_in_progress && !connection().killed() && !copy_failed();
    return ended_cleanly ? container_state::between_jobs : container_state::unknown;
}

awaitable<void> container_target::release() {
    if (!lease_) {
        co_return;
    }
    lease_->release_container(state_of_container());
    auto& sync = run_->outcome.sync;
    sync = co_await lease_->release_workspace(run_->error != errc::stop_unconfirmed);
    if (sync && !sync->error.empty()) {
        run_->add_error({errc::sync_failed, sync->error});
    } else if (sync) {
        sync->error = pull_error();
    }
}

void container_target::finish() {
    // This comes last, so that an observer never counts more runs as running than the limit allows.
    if (lease_) {
        lease_->report(run_->outcome);
        lease_->release_admission();
    }
}

} // namespace cofferdam::detail
