#pragma once

#include "guest/environment/environment.hpp"
#include "guest/jobs/output_pump.hpp"

#include <array>

#include <poll.h>
#include <sys/resource.h>
#include <sys/types.h>

namespace cofferdam::guest {

struct dead_child {
    pid_t pid = 0; ///< 0 if none has died, and -1 if there is no child at all.
    int status = 0;
    rusage usage{};
};

/// One call of wait4, for any child.
dead_child collect_child(int options);

/// One running command: its streams, its clock and its report. The kinds differ in which processes are its own.
class job {
public:
    /// The command's streams, with the guest's ends non-blocking; and what the counters were before it.
    struct preparation {
        pipe_ends in;
        pipe_ends out;
        pipe_ends err;
        usage_counters counters;
        std::uint64_t own_cpu_us = 0;

        /// It can be done while the guest waits for a command.
        static preparation with_pipes(domain& where);
    };

    struct setting {
        domain& where;
        std::string& wire;
        const protocol::command& command;
        preparation ready;
        pid_t pid;
        clock::time_point launched;
    };

    explicit job(setting given);
    job(const job&) = delete;
    job& operator=(const job&) = delete;
    virtual ~job() = default;

    /// Stdin, stdout and stderr.
    [[nodiscard]] std::array<pollfd, 3> poll_set() const;
    void serve(const pollfd* polled);

    [[nodiscard]] virtual clock::time_point next_tick() const;
    void tick(bool wire_is_idle);

    void add_input(std::string_view bytes);
    void end_input();
    void grant(const protocol::output_credit& credit);
    void resize(const protocol::resize& size) const;
    virtual void signal(int number);
    /// The children that have died must have been told of first.
    void stop(bool gently);
    /// Records that every process in the container is about to be killed.
    void note_quiesce() { report_.quiesced = !exited_; }

    /// Told of every child of the guest's.
    virtual void on_death(const dead_child& child);
    /// Whether it is time for `finish`. Asked after every event.
    virtual bool over() = 0;

    /// Sends the rest of the output and the report. Gives the pipes that other processes still write to.
    std::vector<descriptor> finish();

protected:
    virtual void stop_processes(bool gently) = 0;
    virtual std::uint64_t memory_in_use() = 0;
    /// For the report, given what all processes but the guest have used meanwhile.
    virtual std::uint64_t cpu_us(std::uint64_t /*of_all*/) { return report_.cpu_us; }
    /// Before the last output is taken.
    virtual void conclude() {}

    void account_for(const dead_child& child);
    /// The command's first process has ended, or its shell has finished with it.
    void record_end(int exit_code, int signal);
    /// Those that outlive the first process and hold its output have had their time.
    [[nodiscard]] bool lingered() const;
    void hold_input(bool held);
    [[nodiscard]] bool input_closed() const { return !input_; }

    domain& domain_;
    const pid_t pid_;
    bool exited_ = false;
    protocol::finished report_;

private:
    void write_input();

    std::string& wire_;
    clock::time_point launched_;
    usage_counters counters_before_;
    std::uint64_t own_cpu_us_before_;
    clock::time_point backstop_;
    clock::duration tick_interval_ = std::chrono::milliseconds{20};
    clock::time_point next_tick_ = launched_ + tick_interval_;
    clock::time_point linger_until_ = clock::time_point::max();

    bool on_terminal_;
    descriptor input_;
    std::string pending_input_;
    bool in_line_ = false;
    bool input_ended_ = false;
    bool input_held_ = false;
    std::array<output_pump, 2> outputs_;
    /// Held so that an exit wakes the guest once, by its signal, and not for each pipe that it closes.
    std::array<descriptor, 2> output_writers_;
};

/// The only command in its domain: every process there is its own, and none outlives it.
std::unique_ptr<job> make_sole_job(job::setting given);

} // namespace cofferdam::guest
