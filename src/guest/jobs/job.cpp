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

/// How much CPU time a job can use beyond its limit before the guest looks again.
constexpr std::uint64_t cpu_check_margin_us = 5'000;

/// How much CPU time a job uses between two reports of its progress, at least.
constexpr std::uint64_t progress_step_us = 50'000;

std::uint64_t to_microseconds(const timeval& time) {
    return static_cast<std::uint64_t>((time.tv_sec * 1'000'000) + time.tv_usec);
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
    resources io{make_pipe(), make_pipe(), make_pipe(), {}};
    io.read_counters(env);
    for (const auto* end : {&io.in.write, &io.out.read, &io.err.read}) {
        set_non_blocking(end->get());
    }
    return io;
}

void job::resources::read_counters(environment& env) {
    counters = env.counters();
    guest_cpu_us = guest::guest_cpu_us();
}

std::array<int, 3> job::resources::stdio_for(const protocol::command& command, const descriptor& input_file,
                                             const descriptor& dev_null) const {
    const auto& without_pipe = input_file ? input_file : dev_null;
    return {(command.has_input ? in.read : without_pipe).get(), out.write.get(),
            (command.merge_output ? out : err).write.get()};
}

job::job(parameters params)
    : environment_(params.env), outgoing_(params.outgoing), pid_(params.pid),
      input_file_bytes_(params.input_file ? params.command.input_size : 0), start_time_(params.start_time),
      counters_before_(params.io.counters), guest_cpu_us_before_(params.io.guest_cpu_us),
      backstop_(start_time_ + std::chrono::milliseconds{params.command.backstop_ms}),
      cpu_limit_us_(params.command.cpu_limit_us), on_terminal_(params.command.terminal.rows != 0),
      input_(std::move(params.io.in.write)),
      outputs_{output_pump{protocol::stream::out, std::move(params.io.out.read), params.command},
               output_pump{protocol::stream::err, std::move(params.io.err.read), params.command}},
      output_writers_{std::move(params.io.out.write), std::move(params.io.err.write)} {
    if (cpu_limit_us_ != 0) {
        schedule_cpu_check(0);
    }
}

std::array<pollfd, job::poll_fd_count> job::poll_fds() const {
    return {pollfd{pending_input_.empty() || input_paused_ ? -1 : input_.get(), POLLOUT, 0},
            pollfd{outputs_[0].poll_fd(outgoing_), POLLIN, 0}, pollfd{outputs_[1].poll_fd(outgoing_), POLLIN, 0},
            pollfd{messages_fd(), POLLIN, 0}};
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
    if (polled[3].revents != 0) {
        read_messages();
    }
}

void job::tick(bool connection_idle) {
    const auto now = clock::now();
    for (auto& output : outputs_) {
        if (now >= output.paused_until()) {
            output.resume();
        }
    }
    if (now >= backstop_) {
        backstop_ = clock::time_point::max();
        stop(false);
    }
    if (now >= next_cpu_check_) {
        enforce_cpu_limit();
    }
    if (now < next_tick_) {
        return;
    }
    report_.peak_memory_bytes = std::max(report_.peak_memory_bytes, memory_in_use());
    report_.pids_limit_reached = report_.pids_limit_reached || environment_.near_process_limit(0);
    environment_.protect_guest();
    if (connection_idle) {
        for (auto& output : outputs_) {
            output.flush_tail(outgoing_);
        }
        report_progress();
    }
    tick_interval_ = std::min<clock::duration>(tick_interval_ * 2, max_tick_interval);
    next_tick_ = now + tick_interval_;
}

std::uint64_t job::measure_cpu_us(const usage_counters& counters) {
    const auto total_us = counters.cpu_us - counters_before_.cpu_us;
    return cpu_us(total_us - std::min(total_us, guest_cpu_us() - guest_cpu_us_before_));
}

void job::report_progress() {
    const auto counters = environment_.counters();
    if (counters.cpu_us < container_cpu_us_at_report_ + progress_step_us) {
        return;
    }
    container_cpu_us_at_report_ = counters.cpu_us;
    if (const auto used_us = measure_cpu_us(counters); used_us > reported_cpu_us_) {
        reported_cpu_us_ = used_us;
        protocol::append_message(outgoing_, protocol::progress{used_us, report_.peak_memory_bytes});
    }
}

void job::enforce_cpu_limit() {
    if (const auto used_us = measure_cpu_us(environment_.counters()); used_us <= cpu_limit_us_) {
        schedule_cpu_check(used_us);
        return;
    }
    next_cpu_check_ = clock::time_point::max();
    report_.stopped_for_cpu = !exited_ && !report_.stopped;
    stop(false);
}

void job::schedule_cpu_check(std::uint64_t used_us) {
    // This is the soonest that the job can pass its limit, with every CPU busy. So a short job is never checked.
    next_cpu_check_ =
        clock::now() + std::chrono::microseconds{(cpu_limit_us_ - used_us + cpu_check_margin_us) / online_cpus()};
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
    asked_to_stop_ = true;
    stop_processes(gently);
}

void job::stop_at_limit(protocol::watched_limit limit) {
    report_.passed = limit;
    report_.stopped_at_limit = report_.stopped_at_limit || (!exited_ && !report_.stopped);
    stop(false);
}

bool job::died_for_memory() const {
    return report_.oom_killed && !report_.stopped && (report_.signal == SIGKILL || report_.exit_code == 128 + SIGKILL);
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
    std::ranges::for_each(outputs_, &output_pump::stop_pausing);
    report_.signal = static_cast<std::uint8_t>(signal);
    report_.exit_code = static_cast<std::uint8_t>(exit_code);
    const auto elapsed = std::chrono::duration_cast<std::chrono::microseconds>(clock::now() - start_time_);
    report_.duration_us = static_cast<std::uint64_t>(elapsed.count());
}

bool job::output_wait_over() const {
    return borrows_pipes() || (outputs_[0].ended() && outputs_[1].ended()) || clock::now() >= output_deadline_;
}

clock::time_point job::next_tick() const {
    return std::min({next_tick_, backstop_, next_cpu_check_, outputs_[0].paused_until(), outputs_[1].paused_until(),
                     report_.stopped ? clock::time_point::max() : output_deadline_});
}

std::vector<descriptor> job::finish() {
    clean_up();
    std::vector<descriptor> open_pipes;
    for (auto& output : outputs_) {
        output.drain(outgoing_);
        if (!output.ended() && !borrows_pipes()) {
            open_pipes.push_back(output.release());
        }
    }
    const auto counters_after = environment_.counters();
    report_.oom_killed =
        counters_after.oom_kills > counters_before_.oom_kills || report_.passed == protocol::watched_limit::sockets;
    report_.workspace_intact = environment_.workspace_is_intact();
    report_.scratch_full = report_.exit_code != 0 && environment_.scratch_is_full();
    report_.pids_limit_reached =
        report_.pids_limit_reached || counters_after.refused_forks != counters_before_.refused_forks;
    report_.cpu_us = measure_cpu_us(counters_after);
    protocol::append_message(outgoing_, report_);
    return open_pipes;
}

} // namespace cofferdam::guest
