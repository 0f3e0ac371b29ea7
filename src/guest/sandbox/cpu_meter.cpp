#include "guest/sandbox/cpu_meter.hpp"

#include <algorithm>
#include <ctime>

namespace cofferdam::guest {

std::uint64_t children_cpu_us(std::string_view stat) {
    // These fields are cutime and cstime.
    const auto fields = stat_fields(stat);
    const auto ticks = [&](std::size_t index) { return leading_number(fields[index]).value_or(0); };
    return fields.size() > 15 ? (ticks(14) + ticks(15)) * 10'000 : 0;
}

std::optional<std::uint64_t> own_cpu_us(pid_t pid) {
    clockid_t cpu_clock{};
    timespec time{};
    if (::clock_getcpuclockid(pid, &cpu_clock) != 0 || ::clock_gettime(cpu_clock, &time) != 0) {
        return std::nullopt;
    }
    return static_cast<std::uint64_t>((time.tv_sec * 1'000'000) + (time.tv_nsec / 1000));
}

std::uint64_t cpu_meter::sample(std::uint64_t reaped_us) {
    std::map<pid_t, std::uint64_t> children_us;
    for (const pid_t pid : tracker_.find(tag_).pids) {
        children_us[pid] = children_cpu_us(read_short(tracker_.open_proc_file(pid, "stat")));
    }
    // A process that is still there in this second pass has not been counted with its parent's children in the first.
    auto earlier = std::exchange(own_us_, {});
    auto accounted_us = reaped_us;
    for (const auto& [pid, of_children] : children_us) {
        if (const auto own = own_cpu_us(pid)) {
            accounted_us += *own + of_children;
            sampled_us_ += *own - std::min(*own, earlier[pid]);
            own_us_[pid] = *own;
        }
    }
    total_us_ = std::max({total_us_, accounted_us, sampled_us_});
    return total_us_;
}

} // namespace cofferdam::guest
