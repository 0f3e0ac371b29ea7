#pragma once

#include "guest/frame_writer.hpp"
#include "guest/lifetime.hpp"
#include "guest/pod/confinement.hpp"
#include "guest/session_mode.hpp"
#include "guest/tunnel.hpp"

#include <map>

namespace cofferdam::guest {

/// The guest's end of the protocol, on stdin and stdout: one poll loop that passes the host's frames to the jobs, and
/// theirs to the host. How jobs start and share the container is up to its `session_mode`.
class session {
public:
    /// `signals` is a signalfd. Any signal on it other than SIGCHLD ends the session.
    session(environment& env, descriptor signals) : environment_(env), signals_(std::move(signals)) {}

    /// Serves until the host goes away or breaks the protocol, or the lifetime is over. Kills the jobs that still run.
    void run();

private:
    // The poll loop. Here and below, a function that returns false ends the session, unless its comment says otherwise.
    bool step();
    void prepare_if_idle();
    /// Returns false, with errno set, if `poll` fails.
    bool wait_for_events();
    void serve_descriptors();
    bool read_signal();
    bool read_frames();
    void finish_jobs();

    // The host's frames.
    bool handle(const protocol::frame& frame);
    bool handle_job_frame(job& target, const protocol::frame& frame);
    /// Whether the host may send a `start`, a `reset` or a `become_sandbox` in the current state.
    [[nodiscard]] bool allows(protocol::frame_type request) const;
    void set_up(const protocol::setup& setup);
    /// Applies the settings for a pod. Returns the names of the protections that it cannot provide.
    std::vector<std::string> confine(const protocol::setup& setup);
    bool become_sandbox(const protocol::become_sandbox& lease);
    void start_job(const protocol::command& command);
    bool reset();
    void quiesce();

    // Child processes.
    /// Reaps one child if any has exited, and tells the jobs and the mode. Returns `child_exit::pid`.
    pid_t reap_next_child();
    void reap_children();
    void kill_all_processes();

    environment& environment_;
    descriptor signals_;
    protocol::frame_decoder decoder_;
    frame_writer writer_;
    lifetime lifetime_;
    loopback_socket_broker socket_broker_;
    std::optional<tunnel> tunnel_;
    std::optional<launcher> launcher_;
    std::unique_ptr<session_mode> mode_; ///< Null until a `setup` has succeeded.

    std::map<std::uint64_t, std::unique_ptr<job>> jobs_;
    std::uint64_t selected_job_ = 0; ///< The job that the host's frames are for.
    /// This is on the heap, which is erased as it is freed.
    std::unique_ptr<script_text> next_script_ = std::make_unique<script_text>();
    std::string next_command_;     ///< The encoded command, as far as it has arrived.
    bool prepared_ = false;        ///< The idle work for the next job has been done.
    bool holds_old_bytes_ = false; ///< There has been a reset since the buffers and the stack were erased.
    bool reset_pending_ = false;   ///< A `reset` waits for the running job to finish.

    std::vector<pollfd> poll_fds_; ///< The session's own entries, then each job's, the mode's and the tunnel's.
    std::size_t first_tunnel_fd_ = 0;
};

} // namespace cofferdam::guest
