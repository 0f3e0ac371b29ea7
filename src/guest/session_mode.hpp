#pragma once

#include "guest/jobs/job.hpp"
#include "guest/jobs/launcher.hpp"

#include <sys/wait.h>

namespace cofferdam::guest {

/// The result of an attempt to start a job.
struct start_result {
    std::unique_ptr<job> started_job; ///< Null if the job could not be started.
    protocol::start_failed failure = {};
    bool new_shell = false; ///< A persistent shell was started for the job.
    bool warm = false;      ///< The job is a fork of the Python template.
    std::string preload_problem = {};
};

/// How jobs share the container: how many run at once, how they start, and what may outlive them.
/// A session begins in `exclusive_mode`, and a `become_sandbox` changes it to `sandbox_mode`.
class session_mode {
public:
    virtual ~session_mode() = default;

    /// Whether the host may send `request`, which is `start`, `reset` or `become_sandbox`. If not, that is a protocol
    /// error.
    [[nodiscard]] virtual bool allows(protocol::frame_type request, bool jobs_running) const = 0;

    /// Has the helpers get ready for the next job. `start_helpers` waits for that, and replaces those that fail.
    virtual void wake_helpers() {}
    /// Starts the helper processes that are missing, and waits for them. Call it only while nothing of a run is in the
    /// container. Returns false if it has given one up after `timeout`.
    virtual bool start_helpers(std::chrono::milliseconds /*timeout*/) { return true; }
    /// The inodes of the sockets between the guest and its helpers.
    [[nodiscard]] virtual std::vector<std::uint64_t> helper_sockets() const { return {}; }
    /// Whether a job's processes may outlive it.
    [[nodiscard]] virtual bool keeps_processes() const = 0;

    /// Does work ahead of the next job, while the guest is idle.
    virtual void prepare() {}
    /// Starts a job. The mode fills in the resources and the process of `params`.
    virtual start_result start(job::parameters params, const script_text& script) = 0;
    /// `open_pipes` are the job's output pipes that other processes still write to.
    virtual void on_job_finished(std::vector<descriptor> open_pipes) = 0;
    /// Kills the processes that finished jobs have left.
    virtual void kill_background_processes() {}
    /// Asks the idle interpreters to close their files and exit.
    virtual void end_interpreters() {}
    [[nodiscard]] virtual bool has_ending_interpreters() const { return false; }
    /// Reaps one child of the guest, without waiting.
    virtual child_exit reap_next_child() { return reap_child(WNOHANG); }
    /// Called for every child of the guest that has been reaped.
    virtual void on_child_exit(const child_exit& /*child*/) {}

    /// Appends the descriptors that the mode itself waits for.
    virtual void add_poll_fds(std::vector<pollfd>& /*fds*/) const {}
    /// Handles the events on the entries that `add_poll_fds` appended. The mode must not have changed since that call.
    virtual void serve(const pollfd* /*polled*/) {}
};

} // namespace cofferdam::guest
