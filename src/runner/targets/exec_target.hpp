#pragma once

#include "connection/workspace_copier.hpp"
#include "runner/run.hpp"

namespace cofferdam::detail {

/// Where a run's jobs execute: a container of its own, or a sandbox. Each object serves one run.
///
/// The pipeline calls `prepare`, `acquire` and `push_workspace`, and stops at the first that throws. It then always
/// calls `pull_workspace`, `release` and `finish`.
class exec_target {
public:
    explicit exec_target(std::shared_ptr<run> served) : run_(std::move(served)) {}
    virtual ~exec_target() = default;

    /// Refuses the run during a shutdown. Otherwise it completes and validates the run's settings, so that the policy
    /// gate sees what would run. It starts nothing.
    virtual awaitable<void> prepare() = 0;
    /// Waits until jobs can be sent.
    virtual awaitable<void> acquire() = 0;
    /// Brings a copied workspace up to date in the container. Does nothing for one that is mounted.
    awaitable<void> push_workspace();

    // These may be used between `acquire` and `release`.

    /// Returns the channel for the next job. It is valid until the next call.
    virtual channel& open_channel() = 0;
    [[nodiscard]] virtual const pool_key& key() const = 0;
    /// What to pass to each job: the run's operation, and how to stop the job here.
    [[nodiscard]] job_context context() const;
    /// Returns the network tunnel for the command, or null if it has none.
    virtual std::shared_ptr<network::tunnel> open_tunnel() = 0;
    /// Lets the target change the command's message before it is sent.
    virtual void adapt_command(protocol::command& /*command*/) {}
    /// Called once the command is queued and before it is sent, so that more can go in the same write.
    virtual void on_command_queued() {}

    /// Brings the changes to a copied workspace back to the host. A failure is recorded in the run.
    awaitable<void> pull_workspace();
    /// Gives back the container or the place in the sandbox, and stores the workspace's changes.
    virtual awaitable<void> release() = 0;
    /// Called after the observer has heard of the run's end.
    virtual void finish() {}

protected:
    /// How long a guest has to stop a job when killing the container would lose files that are yet to be fetched.
    static constexpr std::chrono::seconds guest_timeout_with_files{10};

    /// See `stop_policy::guest_timeout`.
    [[nodiscard]] virtual std::chrono::milliseconds guest_timeout() const = 0;
    /// Null unless the workspace is copied.
    [[nodiscard]] virtual workspace_copier* copier() const = 0;
    [[nodiscard]] virtual bool container_lost() const = 0;
    /// How to pull the workspace after this run's jobs, or nothing if there is no need.
    [[nodiscard]] virtual std::optional<pull_mode> how_to_pull() const = 0;

    /// Whether the request collects or copies out files after its command.
    [[nodiscard]] bool has_request_files_to_fetch() const;

    /// Whether a push or a pull has failed, so that the host does not know what the container's copy holds.
    [[nodiscard]] bool copy_failed() const { return copy_state_ == copy_state::unknown; }
    /// Why not all changes came back, or an empty string.
    [[nodiscard]] const std::string& pull_error() const { return pull_error_; }

    const std::shared_ptr<run> run_;

private:
    enum class copy_state { unchanged, pushed, unknown };

    copy_context make_copy_context();

    copy_state copy_state_ = copy_state::unchanged;
    std::string pull_error_;
};

} // namespace cofferdam::detail
