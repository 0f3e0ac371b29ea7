#pragma once

#include "guest/limits/disk_watch.hpp"
#include "guest/limits/socket_watch.hpp"
#include "guest/pod/confinement.hpp"
#include "guest/workspace/read_only_guard.hpp"
#include "guest/workspace/set_id_guard.hpp"

namespace cofferdam::guest {

/// All that the guest enforces itself for a whole container, because the engine does not.
class container_guards {
public:
    /// Construct it while the guest can still open its own files in /proc.
    container_guards(environment& env, const protocol::setup& setup);

    /// Installs the filter that the guards need, and notes in `hello` what cannot be enforced.
    void install(protocol::hello& hello);
    [[nodiscard]] int poll_fd() const { return supervisor_.poll_fd(); }
    /// Answers one system call that waits for the guest.
    void serve() const { supervisor_.serve(); }
    /// Null unless the workspace is a read-only copy.
    [[nodiscard]] const read_only_guard* read_only() const { return read_only_ ? &*read_only_ : nullptr; }

    /// Makes a non-blocking TCP socket for the guest itself. It is invalid, with errno set, on failure.
    [[nodiscard]] descriptor make_tcp_socket(int family) const;
    disk_watch& disk() { return disk_; }
    [[nodiscard]] bool is_scanning() const { return disk_.is_scanning(); }

    /// Call before a job starts. In a sandbox, all jobs share one disk limit.
    void on_job_start(const protocol::command& command, bool in_sandbox);

    /// When `check` is due, while commands have any process.
    [[nodiscard]] clock::time_point next_check() const { return std::min(disk_.next_check(), sockets_.next_check()); }
    /// Returns a limit that the container has passed, if any. The caller must then kill every command.
    protocol::watched_limit check(bool job_is_ending);
    /// Whether the report of a job that has ended must wait for another `check`.
    [[nodiscard]] bool undecided() const { return disk_.undecided(); }

private:
    disk_watch disk_;
    socket_watch sockets_;
    std::optional<loopback_socket_broker> broker_;
    std::optional<set_id_guard> set_id_;
    std::optional<read_only_guard> read_only_;
    seccomp::supervisor supervisor_;
    bool sandbox_has_begun_ = false;
};

} // namespace cofferdam::guest
