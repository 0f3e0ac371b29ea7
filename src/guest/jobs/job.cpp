#include "guest/jobs/job.hpp"

#include "protocol/codec.hpp"

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <ctime>

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

namespace cofferdam::guest {
namespace {

/// The interval between ticks grows to this, so that hundreds of sleeping commands cost next to nothing.
constexpr std::chrono::milliseconds max_tick_interval{320};

/// How long a job waits for a process that outlives the command and holds its output, as in `exec > >(tee log)`.
constexpr std::chrono::milliseconds output_wait{250};

std::uint64_t to_microseconds(const timeval& time) {
    return static_cast<std::uint64_t>((time.tv_sec * 1'000'000) + time.tv_usec);
}

std::uint64_t read_guest_cpu_us() {
    timespec time{};
    static_cast<void>(::clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time));
    return to_microseconds({time.tv_sec, time.tv_nsec / 1000});
}

} // namespace

child_exit reap_child(int options) {
    for (;;) {
        child_exit child;
        child.pid = ::wait4(-1, &child.status, options | __WALL, &child.usage);
        if (child.pid <= 0 || !WIFSTOPPED(child.status)) {
            return child;
        }
        // A child that asks to be traced makes the guest its tracer, and its stops are then reported here.
        ::kill(child.pid, SIGKILL);
    }
}

job::resources job::resources::with_pipes(environment& env) {
    resources io{make_pipe(), make_pipe(), make_pipe(), env.counters(), read_guest_cpu_us()};
    for (const auto* end : {&io.in.write, &io.out.read, &io.err.read}) {
        set_non_blocking(end->get());
    }
    return io;
}

job::job(parameters params)
    : environment_(params.env), pid_(params.pid), outgoing_(params.outgoing), start_time_(params.start_time),
      counters_before_(params.io.counters), guest_cpu_us_before_(params.io.guest_cpu_us),
      backstop_(start_time_ + std::chrono::milliseconds{params.command.backstop_ms}),
      on_terminal_(params.command.terminal.rows != 0), input_(std::move(params.io.in.write)),
      outputs_{output_pump{protocol::stream::out, std::move(params.io.out.read), params.command},
               output_pump{protocol::stream::err, std::move(params.io.err.read), params.command}},
      output_writers_{std::move(params.io.out.write), std::move(params.io.err.write)} {}

std::array<pollfd, job::poll_fd_count> job::poll_fds() const {
    return {pollfd{pending_input_.empty() || input_paused_ ? -1 : input_.get(), POLLOUT, 0},
            pollfd{outputs_[0].poll_fd(), POLLIN, 0}, pollfd{outputs_[1].poll_fd(), POLLIN, 0}};
}

void job::serve(const pollfd* polled) {
    if (polled[0].revents != 0) {
        write_input();
    }
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
        if (polled[i + 1].revents != 0) {
            outputs_[i].pump(outgoing_);
        }
    }
}

void job::tick(bool connection_idle) {
    const auto now = clock::now();
    if (now >= backstop_) {
        backstop_ = clock::time_point::max();
        stop(false);
    }
    report_.peak_memory_bytes = std::max(report_.peak_memory_bytes, memory_in_use());
    report_.pids_limit_reached = report_.pids_limit_reached || environment_.near_process_limit(0);
    environment_.protect_guest();
    if (connection_idle) {
        for (auto& output : outputs_) {
            output.flush_tail(outgoing_);
        }
    }
    tick_interval_ = std::min<clock::duration>(tick_interval_ * 2, max_tick_interval);
    next_tick_ = now + tick_interval_;
}

void job::add_input(std::string_view bytes) {
    if (input_) {
        pending_input_ += bytes;
        mid_line_ = bytes.empty() ? mid_line_ : !bytes.ends_with('\n') && !bytes.ends_with('\r');
    }
}

void job::end_input() {
    input_ended_ = true;
    if (on_terminal_) {
        // Ctrl-D ends the input. After an unfinished line it takes two, because the first only delivers that line.
        add_input(mid_line_ ? "\x04\x04" : "\x04");
    }
    pause_input(input_paused_);
}

void job::pause_input(bool paused) {
    input_paused_ = paused;
    if (input_ended_ && pending_input_.empty() && !paused) {
        input_.close();
    }
}

void job::write_input() {
    const auto written = ::write(input_.get(), pending_input_.data(), pending_input_.size());
    if (written >= 0) {
        pending_input_.erase(0, static_cast<std::size_t>(written));
        if (!input_ended_) {
            protocol::append_message(outgoing_, protocol::input_credit{static_cast<std::uint64_t>(written)});
        } else if (pending_input_.empty()) {
            input_.close();
        }
    } else if (errno != EAGAIN) {
        pending_input_.clear();
        input_.close();
        protocol::append_frames(outgoing_, protocol::frame_type::input_closed);
    }
}

void job::add_credit(const protocol::output_credit& credit) {
    outputs_[static_cast<std::size_t>(credit.which)].add_credit(credit.bytes);
}

void job::resize(const protocol::resize& size) const {
    if (on_terminal_) {
        set_terminal_size(output_writers_[0], size.rows, size.columns);
    }
}

void job::signal(int number) {
    // Until the group's leader is reaped, no other process group can have its id.
    if (!exited_) {
        ::kill(-pid_, number);
    }
}

void job::stop(bool gently) {
    report_.stopped = report_.stopped || !exited_;
    stop_processes(gently);
}

void job::on_quiesce() {
    // A job that is already being stopped keeps that as its cause, such as a timeout.
    report_.quiesced = report_.quiesced || (!exited_ && !report_.stopped);
}

void job::add_usage(const child_exit& child) {
    report_.cpu_us += to_microseconds(child.usage.ru_utime) + to_microseconds(child.usage.ru_stime);
    report_.peak_memory_bytes =
        std::max(report_.peak_memory_bytes, static_cast<std::uint64_t>(child.usage.ru_maxrss) * 1024);
}

void job::on_child_exit(const child_exit& child) {
    if (child.pid == pid_ && !exited_) {
        record_exit(WIFEXITED(child.status) ? WEXITSTATUS(child.status) : 0,
                    WIFSIGNALED(child.status) ? WTERMSIG(child.status) : 0);
    }
}

void job::record_exit(int exit_code, int signal) {
    exited_ = true;
    report_.pids_limit_reached = report_.pids_limit_reached || environment_.near_process_limit(1);
    output_deadline_ = clock::now() + output_wait;
    output_writers_ = {};
    report_.signal = static_cast<std::uint8_t>(signal);
    report_.exit_code = static_cast<std::uint8_t>(exit_code);
    const auto elapsed = std::chrono::duration_cast<std::chrono::microseconds>(clock::now() - start_time_);
    report_.duration_us = static_cast<std::uint64_t>(elapsed.count());
}

bool job::output_wait_over() const {
    return (outputs_[0].ended() && outputs_[1].ended()) || clock::now() >= output_deadline_;
}

clock::time_point job::next_tick() const {
    return std::min({next_tick_, backstop_, report_.stopped ? clock::time_point::max() : output_deadline_});
}

std::vector<descriptor> job::finish() {
    clean_up();
    std::vector<descriptor> open_pipes;
    for (auto& output : outputs_) {
        output.drain(outgoing_);
        if (!output.ended()) {
            open_pipes.push_back(output.release());
        }
    }
    const auto counters_after = environment_.counters();
    report_.oom_killed = counters_after.oom_kills != counters_before_.oom_kills;
    report_.pids_limit_reached =
        report_.pids_limit_reached || counters_after.refused_forks != counters_before_.refused_forks;
    const auto total_cpu_us = counters_after.cpu_us - counters_before_.cpu_us;
    report_.cpu_us = cpu_us(total_cpu_us - std::min(total_cpu_us, read_guest_cpu_us() - guest_cpu_us_before_));
    protocol::append_message(outgoing_, report_);
    return open_pipes;
}

} // namespace cofferdam::guest
