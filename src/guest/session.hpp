#pragma once

#include "guest/frame_writer.hpp"
#include "guest/jobs/waiting_job.hpp"
#include "guest/lifetime.hpp"
#include "guest/limits/container_guards.hpp"
#include "guest/sandbox/usage_reporter.hpp"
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
    void enforce_limits();
    void finish_jobs();
    [[nodiscard]] bool has_jobs() const { return !jobs_.empty() || !waiting_.empty(); }
    /// Whether there is a container to watch, and a command in it may have a process or its files are being scanned.
    [[nodiscard]] bool must_watch() const;

    // The host's frames.
    bool handle(const protocol::frame& frame);
    bool handle_job_frame(job& target, const protocol::frame& frame);
    /// Whether the host may send a `start`, a `reset` or a `become_sandbox` in the current state.
    [[nodiscard]] bool allows(protocol::frame_type request) const;
    void set_up(const protocol::setup& setup);
    bool become_sandbox(const protocol::become_sandbox& lease);
    void accept_job(protocol::command command);
    bool handle_waiting_frame(const protocol::frame& frame);
    /// Ends a job that has not started as if it had been killed. `report` says why.
    void drop_waiting_job(std::uint64_t id, protocol::finished report);
    void start_job(const protocol::command& command, const script_text& script, descriptor input_file = {});
    void report_activity();
    bool reset();
    /// Kills every process, and has the jobs report that as their end.
    void halt();
    void on_usage_request(const protocol::ask_usage& request);
    void halt_once_interpreters_have_ended();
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
    std::optional<container_guards> guards_; ///< Empty on the host.
    std::optional<tunnel> tunnel_;
    std::optional<usage_reporter> usage_; ///< Set in a sandbox.
    /// The request that closes a sandbox, while the interpreters end, which they may do until `halt_at_`.
    std::optional<protocol::ask_usage> last_request_;
    clock::time_point halt_at_ = clock::time_point::max();
    std::optional<launcher> launcher_;
    std::unique_ptr<session_mode> mode_; ///< Null until a `setup` has succeeded.

    std::map<std::uint64_t, std::unique_ptr<job>> jobs_;
    std::map<std::uint64_t, waiting_job> waiting_;
    bool has_children_ = false;
    std::uint64_t memory_limit_ = UINT64_MAX; ///< That of the last command.
    /// A limit at which background processes were killed, and which no job has reported yet.
    protocol::watched_limit unreported_limit_ = protocol::watched_limit::none;
    std::uint64_t reported_cpu_us_ = 0; ///< The commands' CPU time at the last `activity` or the last job's end.
    std::uint64_t selected_job_ = 0;    ///< The job that the host's frames are for.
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
