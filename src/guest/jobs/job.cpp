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

/// Ticks slow down to this, so that hundreds of sleeping commands cost next to nothing.
constexpr std::chrono::milliseconds longest_tick{320};

/// How long a process that outlives the command, and holds its output, has to finish. Think of `exec > >(tee log)`.
constexpr std::chrono::milliseconds linger{250};

std::uint64_t microseconds(const timeval& time) {
    return static_cast<std::uint64_t>((time.tv_sec * 1'000'000) + time.tv_usec);
}

std::uint64_t guest_cpu_us() {
    timespec time{};
    static_cast<void>(::clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time));
    return microseconds({time.tv_sec, time.tv_nsec / 1000});
}

} // namespace

dead_child collect_child(int options) {
    for (;;) {
        dead_child child;
        child.pid = ::wait4(-1, &child.status, options | __WALL, &child.usage);
        if (child.pid <= 0 || !WIFSTOPPED(child.status)) {
            return child;
        }
        // A child that asks to be traced makes the guest its tracer, and its stops are then reported here.
        ::kill(child.pid, SIGKILL);
    }
}

job::preparation job::preparation::with_pipes(domain& where) {
    preparation ready{make_pipe(), make_pipe(), make_pipe(), where.counters(), guest_cpu_us()};
    for (const auto* end : {&ready.in.write, &ready.out.read, &ready.err.read}) {
        set_non_blocking(end->get());
    }
    return ready;
}

job::job(setting given)
    : domain_(given.where), pid_(given.pid), wire_(given.wire), launched_(given.launched),
      counters_before_(given.ready.counters), own_cpu_us_before_(given.ready.own_cpu_us),
      backstop_(launched_ + std::chrono::milliseconds{given.command.backstop_ms}),
      on_terminal_(given.command.terminal.rows != 0), input_(std::move(given.ready.in.write)),
      outputs_{output_pump{protocol::stream::out, std::move(given.ready.out.read), given.command},
               output_pump{protocol::stream::err, std::move(given.ready.err.read), given.command}},
      output_writers_{std::move(given.ready.out.write), std::move(given.ready.err.write)} {}

std::array<pollfd, 3> job::poll_set() const {
    return {pollfd{pending_input_.empty() || input_held_ ? -1 : input_.get(), POLLOUT, 0},
            pollfd{outputs_[0].poll_fd(), POLLIN, 0}, pollfd{outputs_[1].poll_fd(), POLLIN, 0}};
}

void job::serve(const pollfd* polled) {
    if (polled[0].revents != 0) {
        write_input();
    }
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
        if (polled[i + 1].revents != 0) {
            outputs_[i].pump(wire_);
        }
    }
}

void job::tick(bool wire_is_idle) {
    const auto now = clock::now();
    if (now >= backstop_) {
        backstop_ = clock::time_point::max();
        stop(false);
    }
    report_.peak_memory_bytes = std::max(report_.peak_memory_bytes, memory_in_use());
    if (wire_is_idle) {
        for (auto& output : outputs_) {
            output.flush_tail(wire_);
        }
    }
    tick_interval_ = std::min<clock::duration>(tick_interval_ * 2, longest_tick);
    next_tick_ = now + tick_interval_;
}

void job::add_input(std::string_view bytes) {
    if (input_) {
        pending_input_ += bytes;
        in_line_ = bytes.empty() ? in_line_ : !bytes.ends_with('\n') && !bytes.ends_with('\r');
    }
}

void job::end_input() {
    input_ended_ = true;
    if (on_terminal_) {
        // After half a line, the first only passes that on.
        add_input(in_line_ ? "\x04\x04" : "\x04");
    }
    hold_input(input_held_);
}

void job::hold_input(bool held) {
    input_held_ = held;
    if (input_ended_ && pending_input_.empty() && !held) {
        input_.close();
    }
}

void job::write_input() {
    const auto written = ::write(input_.get(), pending_input_.data(), pending_input_.size());
    if (written >= 0) {
        pending_input_.erase(0, static_cast<std::size_t>(written));
        if (!input_ended_) {
            protocol::append_message(wire_, protocol::input_credit{static_cast<std::uint64_t>(written)});
        } else if (pending_input_.empty()) {
            input_.close();
        }
    } else if (errno != EAGAIN) {
        pending_input_.clear();
        input_.close();
        protocol::append_frames(wire_, protocol::frame_type::input_closed);
    }
}

void job::grant(const protocol::output_credit& credit) {
    outputs_[static_cast<std::size_t>(credit.which)].grant(credit.bytes);
}

void job::resize(const protocol::resize& size) const {
    if (on_terminal_) {
        set_terminal_size(output_writers_[0], size.rows, size.columns);
    }
}

void job::signal(int number) {
    // Until the leader is reaped, its id names no other group.
    if (!exited_) {
        ::kill(-pid_, number);
    }
}

void job::stop(bool gently) {
    report_.stopped = report_.stopped || !exited_;
    stop_processes(gently);
}

void job::account_for(const dead_child& child) {
    report_.cpu_us += microseconds(child.usage.ru_utime) + microseconds(child.usage.ru_stime);
    report_.peak_memory_bytes =
        std::max(report_.peak_memory_bytes, static_cast<std::uint64_t>(child.usage.ru_maxrss) * 1024);
}

void job::on_death(const dead_child& child) {
    if (child.pid == pid_ && !exited_) {
        record_end(WIFEXITED(child.status) ? WEXITSTATUS(child.status) : 0,
                   WIFSIGNALED(child.status) ? WTERMSIG(child.status) : 0);
    }
}

void job::record_end(int exit_code, int signal) {
    exited_ = true;
    linger_until_ = clock::now() + linger;
    output_writers_ = {};
    report_.signal = static_cast<std::uint8_t>(signal);
    report_.exit_code = static_cast<std::uint8_t>(exit_code);
    const auto elapsed = std::chrono::duration_cast<std::chrono::microseconds>(clock::now() - launched_);
    report_.duration_us = static_cast<std::uint64_t>(elapsed.count());
}

bool job::lingered() const {
    return (outputs_[0].ended() && outputs_[1].ended()) || clock::now() >= linger_until_;
}

clock::time_point job::next_tick() const {
    return std::min({next_tick_, backstop_, report_.stopped ? clock::time_point::max() : linger_until_});
}

std::vector<descriptor> job::finish() {
    conclude();
    std::vector<descriptor> held;
    for (auto& output : outputs_) {
        output.drain(wire_);
        if (!output.ended()) {
            held.push_back(output.release());
        }
    }
    const auto after = domain_.counters();
    report_.oom_killed = after.oom_kills != counters_before_.oom_kills;
    const auto all = after.cpu_us - counters_before_.cpu_us;
    report_.cpu_us = cpu_us(all - std::min(all, guest_cpu_us() - own_cpu_us_before_));
    protocol::append_message(wire_, report_);
    return held;
}

} // namespace cofferdam::guest
