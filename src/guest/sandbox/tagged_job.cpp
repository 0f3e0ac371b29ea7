#include "guest/sandbox/tagged_job.hpp"

#include <csignal>

namespace cofferdam::guest {

using namespace std::chrono_literals;

clock::time_point tagged_job::next_tick() const {
    // Only the death of its own children wakes the guest.
    return phase_ == phase::running ? job::next_tick() : next_look_;
}

void tagged_job::on_death(const dead_child& child) {
    if (child.pid == pid_ && !exited_) {
        account_for(child);
    }
    job::on_death(child);
}

bool tagged_job::over() {
    if (phase_ == phase::running) {
        return exited_ && lingered();
    }
    next_look_ = clock::now() + (phase_ == phase::killing ? 2ms : 20ms);
    if (phase_ == phase::killing) {
        return roster_.kill(tag_, spared()) && exited_;
    }
    if (!exited_) {
        return false;
    }
    const auto left = roster_.count(tag_, spared());
    return left.certain && left.members.empty();
}

void tagged_job::signal_members(int number) const {
    for (const pid_t member : roster_.count(tag_, spared()).members) {
        ::kill(member, number);
    }
}

void tagged_job::stop_processes(bool gently) {
    phase_ = gently ? std::max(phase_, phase::terminating) : phase::killing;
    if (gently) {
        signal_members(SIGTERM);
    }
}

} // namespace cofferdam::guest
