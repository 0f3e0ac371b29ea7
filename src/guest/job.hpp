#pragma once

#include "guest/domain.hpp"
#include "guest/output_pump.hpp"

#include <array>

#include <poll.h>
#include <sys/types.h>

namespace cofferdam::guest {

/// One running command: its processes, its streams and its accounts.
class job {
public:
    /// What can be made ready while the guest waits for a command.
    struct preparation {
        explicit preparation(domain& where);
        pipe_ends in = make_pipe();
        pipe_ends out = make_pipe();
        pipe_ends err = make_pipe();
        usage_counters counters;
        std::uint64_t own_cpu_us;
    };

    job(domain& where, std::string& wire, const protocol::command& command, preparation ready, pid_t pid,
        clock::time_point launched);

    /// Stdin, stdout and stderr.
    [[nodiscard]] std::array<pollfd, 3> poll_set() const;
    void serve(const std::array<pollfd, 3>& polled);

    [[nodiscard]] clock::time_point next_tick() const;
    void tick(bool wire_is_idle);

    void add_input(std::string_view bytes);
    void end_input();
    void grant(const protocol::output_credit& credit);
    void signal(int number) const;
    void stop(bool gently);

    /// Collects dead children.
    void reap();
    /// The command's first process is dead, and there is nothing more to wait for.
    [[nodiscard]] bool over() const;

    /// Kills and collects every process left, then sends the rest of the output and the report.
    void finish();

private:
    /// One call of wait4, and its result.
    pid_t collect(int options);
    void write_input();

    domain& domain_;
    std::string& wire_;
    pid_t pid_;
    clock::time_point launched_;
    usage_counters counters_before_;
    std::uint64_t own_cpu_us_before_;
    clock::time_point backstop_;
    clock::duration tick_interval_ = std::chrono::milliseconds{20};
    clock::time_point next_tick_ = launched_ + tick_interval_;

    descriptor input_;
    std::string pending_input_;
    bool input_ended_ = false;
    std::array<output_pump, 2> outputs_;
    /// Held so that an exit wakes the guest once, by its signal, and not for each pipe that it closes.
    std::array<descriptor, 2> output_writers_;

    bool exited_ = false;
    bool childless_ = false;
    bool killed_ = false;
    clock::time_point linger_until_ = clock::time_point::max();
    protocol::finished report_;
};

} // namespace cofferdam::guest
