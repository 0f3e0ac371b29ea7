#include "guest/sandbox/tagged_job.hpp"

#include <csignal>

namespace cofferdam::guest {

using namespace std::chrono_literals;

clock::time_point tagged_job::next_tick() const {
    // A stopped job has to poll, because only the exit of the guest's own children wakes the guest.
    return phase_ == phase::running ? job::next_tick() : next_check_;
}

void tagged_job::on_child_exit(const child_exit& child) {
    if (child.pid > 0 && (child.tag == tag_ || (child.pid == pid_ && !exited_))) {
        add_usage(child);
    }
    job::on_child_exit(child);
}

std::uint64_t tagged_job::memory_in_use() {
    has_ticked_ = true;
    // The meter needs regular samples too, for the processes that nobody will wait for.
    tagged_cpu_us(true);
    return tracker_.memory_of(tag_, [this] { return environment_.anonymous_memory(); });
}

std::uint64_t tagged_job::cpu_us(std::uint64_t /*container_cpu_us*/) {
    // A job that has ended within its first tick is spared the search for what it has left in the background.
    return tagged_cpu_us(has_ticked_ || !exited_ || report_.stopped);
}

bool tagged_job::ready_to_finish() {
    if (phase_ == phase::running) {
        return exited_ && output_wait_over();
    }
    next_check_ = clock::now() + (phase_ == phase::killing ? 2ms : 20ms);
    if (phase_ == phase::killing) {
        return tracker_.kill(tag_, exempt_pid()) && exited_;
    }
    if (!exited_) {
        return false;
    }
    return tracker_.have_ended(tag_, exempt_pid());
}

void tagged_job::signal_tagged_processes(int number) const {
    for (const pid_t pid : tracker_.find(tag_, exempt_pid()).pids) {
        ::kill(pid, number);
    }
}

void tagged_job::stop_processes(bool gently) {
    phase_ = gently ? std::max(phase_, phase::terminating) : phase::killing;
    if (gently) {
        signal_tagged_processes(SIGTERM);
    }
}

} // namespace cofferdam::guest
