#include "guest/job.hpp"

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

job::preparation::preparation(domain& where) : counters(where.counters()), own_cpu_us(guest_cpu_us()) {
    for (const auto* end : {&in.write, &out.read, &err.read}) {
        set_non_blocking(end->get());
    }
}

job::job(domain& where, std::string& wire, const protocol::command& command, preparation ready, pid_t pid,
         clock::time_point launched)
    : domain_(where), wire_(wire), pid_(pid), launched_(launched), counters_before_(ready.counters),
      own_cpu_us_before_(ready.own_cpu_us), backstop_(launched + std::chrono::milliseconds{command.backstop_ms}),
      input_(std::move(ready.in.write)),
      outputs_{output_pump{protocol::stream::out, std::move(ready.out.read), command},
               output_pump{protocol::stream::err, std::move(ready.err.read), command}},
      output_writers_{std::move(ready.out.write), std::move(ready.err.write)} {}

std::array<pollfd, 3> job::poll_set() const {
    return {pollfd{pending_input_.empty() ? -1 : input_.get(), POLLOUT, 0}, pollfd{outputs_[0].poll_fd(), POLLIN, 0},
            pollfd{outputs_[1].poll_fd(), POLLIN, 0}};
}

void job::serve(const std::array<pollfd, 3>& polled) {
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
    report_.peak_memory_bytes = std::max(report_.peak_memory_bytes, domain_.memory_in_use());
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
    }
}

void job::end_input() {
    input_ended_ = true;
    if (pending_input_.empty()) {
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

void job::signal(int number) const {
    // Until the leader is reaped, its id names no other group.
    if (!exited_) {
        ::kill(-pid_, number);
    }
}

void job::stop(bool gently) {
    reap();
    report_.stopped = report_.stopped || !exited_;
    if (gently) {
        signal(SIGTERM);
    } else {
        killed_ = true;
        domain_.kill_processes();
    }
}

pid_t job::collect(int options) {
    int status = 0;
    rusage usage{};
    const pid_t child = ::wait4(-1, &status, options | __WALL, &usage);
    if (child > 0) {
        report_.cpu_us += microseconds(usage.ru_utime) + microseconds(usage.ru_stime);
        report_.peak_memory_bytes =
            std::max(report_.peak_memory_bytes, static_cast<std::uint64_t>(usage.ru_maxrss) * 1024);
    }
    // A child that asks to be traced makes the guest its tracer, and its stops are then reported here.
    if (child > 0 && WIFSTOPPED(status)) {
        ::kill(child, SIGKILL);
    } else if (child == pid_ && !exited_) {
        exited_ = true;
        linger_until_ = clock::now() + linger;
        output_writers_ = {};
        report_.signal = static_cast<std::uint8_t>(WIFSIGNALED(status) ? WTERMSIG(status) : 0);
        report_.exit_code = static_cast<std::uint8_t>(WIFEXITED(status) ? WEXITSTATUS(status) : 0);
        const auto elapsed = std::chrono::duration_cast<std::chrono::microseconds>(clock::now() - launched_);
        report_.duration_us = static_cast<std::uint64_t>(elapsed.count());
    }
    return child;
}

void job::reap() {
    // Bounded, so that an endless supply of orphans cannot keep the guest from its host.
    for (int left = 1024; left > 0; --left) {
        const pid_t child = collect(WNOHANG);
        if (child <= 0) {
            childless_ = child < 0;
            return;
        }
    }
    ::kill(::getpid(), SIGCHLD);
}

bool job::over() const {
    if (!exited_ || childless_ || killed_) {
        return exited_;
    }
    // A shell dies of SIGTERM at once, and the grace is for its children too.
    if (report_.stopped) {
        return false;
    }
    return (outputs_[0].ended() && outputs_[1].ended()) || clock::now() >= linger_until_;
}

clock::time_point job::next_tick() const {
    return std::min({next_tick_, backstop_, report_.stopped ? clock::time_point::max() : linger_until_});
}

void job::finish() {
    // Every orphan becomes the guest's child, so having no child proves that nothing is left.
    while (collect(WNOHANG) >= 0) {
        domain_.kill_processes();
        for (pid_t child = collect(0); child > 0;) {
            child = collect(WNOHANG);
        }
    }
    for (auto& output : outputs_) {
        output.drain(wire_);
    }
    const auto after = domain_.counters();
    report_.oom_killed = after.oom_kills != counters_before_.oom_kills;
    // The cgroup also counts children that nobody waited for, and the guest itself.
    const auto all = after.cpu_us - counters_before_.cpu_us;
    report_.cpu_us = std::max(report_.cpu_us, all - std::min(all, guest_cpu_us() - own_cpu_us_before_));
    protocol::append_message(wire_, report_);
}

} // namespace cofferdam::guest
