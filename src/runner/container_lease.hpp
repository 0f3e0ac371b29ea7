#pragma once

#include "runner/runner_impl.hpp"

namespace cofferdam::detail {

/// Calls `resolve_workspace` on a background thread, if there is a `path`.
awaitable<std::optional<host_folder>> resolve_workspace_off_strand(std::optional<std::filesystem::path> path);

/// Replaces the request's workspace and mounts by their real paths, which the policy gate is to see, and returns the
/// workspace. A stored workspace gets only its path here, because its folder may not exist before it is checked out.
awaitable<std::optional<host_folder>> resolve_request_workspace(request::settings& settings);

/// What a run or a sandbox holds while it has a container: the workspace lock, its admission and the container itself.
///
/// Whether or not `acquire` throws, call `release_container`, `release_workspace` and `release_admission` in that
/// order.
class container_lease {
public:
    enum class holder { run, sandbox };

    /// The runner, the operation and the settings must outlive the lease. `name` is the run's or the sandbox's id in
    /// the audit log.
    container_lease(runner_impl& runner, operation& op, const request::settings& settings, std::uint64_t id,
                    std::string name, holder held_by);

    /// Has `acquire` offer this token for a pull, in place of that of the settings.
    void use_approval(std::string token) { approval_token_ = std::move(token); }

    /// Has `acquire` look for a container with this template interpreter.
    void ask_for_python(protocol::python_setup setup) { python_ = std::move(setup); }

    /// Has `acquire` take a container with this key, and not the one that the settings give. A stored workspace is then
    /// locked only if the key has it.
    void ask_for_key(pool_key key) { key_ = std::move(key); }

    /// Waits for the workspace lock, for admission and for a container. It records the time queued, and any warning, in
    /// `outcome`.
    awaitable<void> acquire(std::optional<host_folder> workspace, result& outcome, std::function<void()> on_admitted);

    [[nodiscard]] const pool_key& key() const { return key_; }
    /// Null unless the lease has a container.
    [[nodiscard]] const std::shared_ptr<guest_connection>& connection() const { return claim_.connection; }
    /// What keeps the container's copy of the workspace up to date. Null if the workspace is mounted, or there is none.
    [[nodiscard]] const std::shared_ptr<workspace_copier>& copier() const {
        return own_copier_ ? own_copier_ : claim_.connection->copier();
    }

    /// Stores the changes to a stored workspace while processes still run. The report is empty if there is none.
    awaitable<sync_report> sync_while_running();

    /// Shows the scheduler the result of a run that has used this lease, or a sandbox's usage.
    void report(const result& outcome) { runner_.admission().report(admission_, outcome); }
    void report(const sandbox_usage& total) { runner_.admission().report(admission_, total); }

    void release_container(container_state state);
    /// Stores the changes to a stored workspace, if there is one and the `processes_stopped`, and releases its lock.
    awaitable<std::optional<sync_report>> release_workspace(bool processes_stopped);
    void release_admission();

private:
    awaitable<void> wait_in_queue(result& outcome);
    awaitable<void> wait_for_admission();
    /// Under clean isolation, chooses between a copy for this run and a container that keeps its copy.
    void plan_copy(const host_folder& workspace);
    /// Waits for a container, and for any pull that `options::pull` calls for.
    awaitable<void> pull_and_wait_for_container();
    awaitable<void> pass_gate_for_pull();
    /// Returns the failure of the container's start, if it has failed.
    awaitable<std::optional<failure>> wait_for_container();
    [[nodiscard]] std::chrono::milliseconds queue_timeout() const;

    runner_impl& runner_;
    operation& op_;
    const request::settings& settings_;
    const std::string name_;
    std::string approval_token_ = settings_.approval_token;
    std::optional<protocol::python_setup> python_;
    std::optional<workspace::workspace_lock> workspace_lock_;
    bool must_sync_ = false;
    admission::entry admission_;
    pool_key key_;
    container_claim claim_;
    std::shared_ptr<workspace_copier> own_copier_; ///< Set if the container has a workspace per run.
};

} // namespace cofferdam::detail
