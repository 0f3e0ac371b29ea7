#pragma once

#include "guest/jobs/job.hpp"
#include "guest/jobs/launcher.hpp"
#include "guest/python/message_socket.hpp"

namespace cofferdam::guest {

/// Runs a Python program in a fork of an interpreter that has already started; template.py and the files beside it
/// are that interpreter's part.
///
/// There are two helper processes, both children of the guest: the template, and one worker that waits for a request.
/// They have the commands' user. So a command can kill or stop them, or change their limits and priorities, and this
/// class then does without them until the template is started again. A command cannot reach their memory.
class python_template {
public:
    /// `process_launcher` must outlive this object. `wiped_folders` are those that a reset empties.
    python_template(const launcher& process_launcher, std::vector<std::string> wiped_folders)
        : launcher_(process_launcher), wiped_folders_(std::move(wiped_folders)) {}

    /// Whether `start` is worth calling: no template runs with this setup, and none has failed with it.
    [[nodiscard]] bool needs_start(const protocol::python_setup& setup) const;
    [[nodiscard]] bool has_failed() const { return state_ == state::unusable; }
    /// Replaces the template, without waiting for the new one. `unbuffered` is what most commands will be, and
    /// `tag` is as for `launcher::launch`.
    void start(const protocol::python_setup& setup, bool unbuffered, std::uint64_t tag = 0);
    /// Waits for a start to succeed or fail. Returns false if it is still under way after `timeout`.
    bool await_start(std::chrono::milliseconds timeout);
    /// Ends both helpers, if they run. Call it on killing every process, so that neither is taken to have survived.
    void end_helpers();
    /// Ends both helpers. `needs_start` then stays false for the present setup.
    void give_up(std::string cause);
    /// Returns why there is no template with the modules that the command asks to have preloaded, or an empty string.
    [[nodiscard]] std::string preload_problem(const protocol::command& command) const;

    /// Has the template fork a worker, unless there is one. It does not wait.
    void request_worker();
    /// Waits for that fork, so that the helpers' ids are known.
    void await_worker();
    /// Ends both helpers unless the next worker is, or will be, as the first one was.
    void verify();

    /// Gives the command to a worker, and returns its id. Returns nothing if the command needs a new interpreter; no
    /// part of it has run then.
    std::optional<pid_t> launch(const protocol::command& command, const script_text& script, std::array<int, 3> stdio,
                                std::uint64_t tag = 0);

    /// Call with every child that has been reaped, since its id may be used again. Returns whether it was a helper.
    bool on_child_exit(const child_exit& child);
    /// Whether there is a helper, and the container has no other process besides the guest.
    [[nodiscard]] bool only_helpers_remain() const;
    /// The inodes of the sockets between the guest and the helpers.
    [[nodiscard]] std::vector<std::uint64_t> socket_inodes() const;

private:
    /// Asks for a worker, and waits until the template has shown that it is alive.
    void await_template();
    enum class state { stopped, starting, ready, unusable };

    /// Gives up on a template that has ended or refused to serve, and takes the cause from what it has printed.
    void give_up_start();
    void stop();
    void end_worker();

    const launcher& launcher_;
    std::vector<std::string> wiped_folders_;
    descriptor proc_ = open_for_reading("/proc");
    descriptor load_ = open_for_reading("/proc/loadavg");
    state state_ = state::stopped;
    protocol::python_setup setup_;
    std::string failure_; ///< Why the last template with this setup could not start.

    pid_t template_pid_ = 0;
    message_socket control_;
    descriptor start_output_;       ///< What the template prints while it starts.
    std::string original_settings_; ///< The limits and priorities of the first worker.

    pid_t worker_pid_ = 0;             ///< 0 until the worker has reported.
    bool template_is_forking_ = false; ///< Whether it has confirmed the last request for a worker.
    bool worker_verified_ = false;     ///< Whether `verify` has seen the worker, with no command running since.
    message_socket worker_;
};

} // namespace cofferdam::guest
