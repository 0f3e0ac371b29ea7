#pragma once

#include "guest/environment/environment.hpp"
#include "guest/jobs/output_pump.hpp"

#include <array>

#include <poll.h>
#include <sys/resource.h>
#include <sys/types.h>

namespace cofferdam::guest {

/// The result of one attempt to reap a child.
struct child_exit {
    pid_t pid = 0; ///< 0 if no child has exited, and -1 if the guest has no children at all.
    int status = 0;
    rusage usage{};
    std::uint64_t tag = 0; ///< In a sandbox, the tag of the job that the child belonged to.
};

/// Reaps any one child. `options` are those of `wait4`.
child_exit reap_child(int options);

/// One running command or file operation: its streams, its timers and its final report.
/// The subclasses differ in which processes belong to the job.
class job {
public:
    /// The job's standard streams, with the guest's ends non-blocking, and the usage counters from before it started.
    struct resources {
        pipe_ends in;
        pipe_ends out;
        pipe_ends err;
        usage_counters counters;
        std::uint64_t guest_cpu_us = 0;

        /// Makes the pipes and reads the counters. This can be done while the guest waits for a command.
        static resources with_pipes(environment& env);
        void read_counters(environment& env);
        /// Returns the command's ends of the pipes: its stdin, stdout and stderr.
        [[nodiscard]] std::array<int, 3> stdio_for(const protocol::command& command, const descriptor& input_file,
                                                   const descriptor& dev_null) const;
    };

    /// The constructor's arguments.
    struct parameters {
        environment& env;
        std::string& outgoing; ///< The buffer to which the job appends its frames for the host.
        const protocol::command& command;
        resources io;
        pid_t pid; ///< The job's first process, or the persistent shell that runs it.
        clock::time_point start_time;
        descriptor input_file = {}; ///< If it is valid, this is stdin, and the command has no other input.
    };

    explicit job(parameters params);
    job(const job&) = delete;
    job& operator=(const job&) = delete;
    virtual ~job() = default;

    static constexpr std::size_t poll_fd_count = 4;
    /// Returns the poll entries for stdin, stdout, stderr and `messages_fd`.
    [[nodiscard]] std::array<pollfd, poll_fd_count> poll_fds() const;
    /// Handles the events on the entries from `poll_fds`.
    void serve(const pollfd* polled);

    /// When `tick` is due next.
    [[nodiscard]] virtual clock::time_point next_tick() const;
    /// Enforces the backstop and the CPU limit, and samples the usage. If `connection_idle`, it also sends the buffered
    /// output tails.
    void tick(bool connection_idle);

    void add_input(std::string_view bytes);
    void end_input();
    void add_credit(const protocol::output_credit& credit);
    void resize(const protocol::resize& size) const;
    virtual void signal(int number);
    /// Reap the exited children first, so that a job that has already ended is not reported as stopped.
    void stop(bool gently);
    /// Stops the job because the container has passed a limit. A job that has just ended reports the limit too.
    void stop_at_limit(protocol::watched_limit limit);
    /// Has the report say that background processes were killed at a limit before this job.
    void report_earlier_limit(protocol::watched_limit limit) { report_.passed_earlier = limit; }
    [[nodiscard]] bool has_exited() const { return exited_; }
    [[nodiscard]] bool was_asked_to_stop() const { return asked_to_stop_; }
    /// After `finish`, whether the kernel has killed the job's first process, or the one whose status that passed on.
    [[nodiscard]] bool died_for_memory() const;
    /// Says that a process which was killed for memory belonged to another job.
    void excuse_oom_kill(std::uint64_t all_kills) {
        counters_before_.oom_kills = std::min(counters_before_.oom_kills + 1, all_kills);
    }
    /// Whether stopping the job has killed every process in the container.
    [[nodiscard]] virtual bool killed_container_processes() const { return false; }

    /// Called just before a quiesce kills every process in the container.
    virtual void on_quiesce();
    /// Called with every result of `reap_child`, whether or not the child belongs to this job.
    virtual void on_child_exit(const child_exit& child);
    /// Updates the job's state, and returns whether it is time for `finish`. Called after every event.
    virtual bool ready_to_finish() = 0;

    /// Sends the rest of the output and the report. Returns the output pipes that other processes still write to.
    std::vector<descriptor> finish();

protected:
    virtual void stop_processes(bool gently) = 0;
    virtual std::uint64_t memory_in_use() = 0;
    /// Returns the job's CPU time so far. The argument is what all processes but the guest have used during the job.
    virtual std::uint64_t cpu_us(std::uint64_t container_cpu_us) = 0;
    /// A further descriptor to wait for, or -1, and what to do when it can be read.
    [[nodiscard]] virtual int messages_fd() const { return -1; }
    virtual void read_messages() {}
    /// Whether the output pipes are copies of those of a process that outlives the job.
    [[nodiscard]] virtual bool borrows_pipes() const { return false; }
    /// Called by `finish` before it reads the last output.
    virtual void clean_up() {}

    /// Adds the child's CPU time and peak memory to the report.
    void add_usage(const child_exit& child);
    /// Records that the job's first process has exited, or that its shell has finished the command.
    void record_exit(int exit_code, int signal);
    /// Whether the processes that outlive the first one have closed the output, or have had their time to do so.
    [[nodiscard]] bool output_wait_over() const;
    /// While the input is paused, the guest neither writes to stdin nor closes it.
    void pause_input(bool paused);
    [[nodiscard]] bool input_closed() const { return !input_; }
    [[nodiscard]] const usage_counters& counters_before() const { return counters_before_; }

    environment& environment_;
    std::string& outgoing_;
    const pid_t pid_;
    bool exited_ = false;
    const std::uint64_t input_file_bytes_; ///< This is in the container's memory, and is not the command's use.
    protocol::finished report_;

private:
    void write_input();
    std::uint64_t measure_cpu_us(const usage_counters& counters);
    void enforce_cpu_limit();
    void schedule_cpu_check(std::uint64_t used_us);
    /// Tells the host what the job has used, if that has grown by enough.
    void report_progress();

    clock::time_point start_time_;
    usage_counters counters_before_;
    std::uint64_t guest_cpu_us_before_;
    clock::time_point backstop_;
    std::uint64_t cpu_limit_us_;
    std::uint64_t reported_cpu_us_ = 0;
    std::uint64_t container_cpu_us_at_report_ = counters_before_.cpu_us;
    clock::time_point next_cpu_check_ = clock::time_point::max();
    clock::duration tick_interval_ = std::chrono::milliseconds{20};
    clock::time_point next_tick_ = start_time_ + tick_interval_;
    clock::time_point output_deadline_ = clock::time_point::max();

    bool asked_to_stop_ = false;
    bool on_terminal_;
    descriptor input_;
    std::string pending_input_;
    bool mid_line_ = false; ///< The input so far ends with an unfinished line.
    bool input_ended_ = false;
    bool input_paused_ = false;
    std::array<output_pump, 2> outputs_;
    /// The guest holds the write ends too, so that an exit wakes it once, by SIGCHLD, and not again for each pipe.
    std::array<descriptor, 2> output_writers_;
};

} // namespace cofferdam::guest
