#include "guest/environment/cgroup.hpp"

namespace cofferdam::guest {

// The container has a cgroup namespace of its own, so the root of each cgroup mount is the container's cgroup.
cgroup::cgroup() : memory_events_(open_for_reading("/sys/fs/cgroup/memory.events")) {
    version_2_ = static_cast<bool>(memory_events_);
    if (version_2_) {
        memory_stat_ = open_for_reading("/sys/fs/cgroup/memory.stat");
        cpu_usage_ = open_for_reading("/sys/fs/cgroup/cpu.stat");
        pids_events_ = open_for_reading("/sys/fs/cgroup/pids.events");
        pids_current_ = open_for_reading("/sys/fs/cgroup/pids.current");
    } else {
        memory_events_ = open_for_reading("/sys/fs/cgroup/memory/memory.oom_control");
        memory_stat_ = open_for_reading("/sys/fs/cgroup/memory/memory.stat");
        cpu_usage_ = open_for_reading("/sys/fs/cgroup/cpuacct/cpuacct.usage");
        pids_events_ = open_for_reading("/sys/fs/cgroup/pids/pids.events");
        pids_current_ = open_for_reading("/sys/fs/cgroup/pids/pids.current");
    }
}

usage_counters cgroup::counters() const {
    const auto cpu = read_short(cpu_usage_);
    return {.oom_kills = number_after(read_short(memory_events_), "oom_kill").value_or(0),
            .cpu_us = version_2_ ? number_after(cpu, "usage_usec").value_or(0) : leading_number(cpu).value_or(0) / 1000,
            .refused_forks = number_after(read_short(pids_events_), "max").value_or(0)};
}

std::uint64_t cgroup::process_count() const {
    return leading_number(read_short(pids_current_)).value_or(0);
}

std::uint64_t cgroup::memory_in_use() const {
    const auto stat = read_all(memory_stat_);
    return number_after(stat, version_2_ ? "anon" : "rss").value_or(0) + number_after(stat, "shmem").value_or(0);
}

} // namespace cofferdam::guest
