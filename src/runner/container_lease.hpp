#pragma once

#include "runner/runner_impl.hpp"

namespace cofferdam::detail {

/// Resolves the request's workspace, as the gate is to see it. A stored one has only its path so far.
awaitable<std::optional<host_folder>> locate_workspace(const runner_impl& home, request::settings& asked);

/// What a run or a sandbox holds: its workspace's turn, its admission and its container. On the strand.
class container_lease {
public:
    /// These outlive it.
    container_lease(runner_impl& home, operation& op, const request::settings& asked, std::uint64_t id);

    /// Sets the time queued and any warnings in `outcome`. Whether or not it throws, `release_container`, `sync` and
    /// `leave` must follow.
    awaitable<void> acquire(std::optional<host_folder> workspace, result& outcome, std::function<void()> on_admitted);

    [[nodiscard]] const pool_key& key() const { return key_; }
    [[nodiscard]] const std::shared_ptr<guest_connection>& link() const { return claim_.link; }

    void release_container(pool::condition state);

    /// Whether it has a stored workspace that commands may have changed.
    [[nodiscard]] bool must_sync() const { return must_sync_; }
    /// While processes run.
    awaitable<sync_report> sync_now();
    /// The last, which ends the turn. It stores nothing unless the processes have `stopped`.
    awaitable<std::optional<sync_report>> sync(bool stopped);

    void leave();

private:
    awaitable<void> await_start(result& outcome);
    awaitable<void> await_admission();
    awaitable<void> lease();
    [[nodiscard]] std::chrono::milliseconds patience() const;

    runner_impl& home_;
    operation& op_;
    const request::settings& asked_;
    std::optional<workspace::workspace_lock> turn_;
    bool must_sync_ = false;
    admission::entry entry_;
    pool_key key_;
    pool::claim claim_;
};

} // namespace cofferdam::detail
