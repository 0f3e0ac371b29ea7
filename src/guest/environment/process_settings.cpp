#include "guest/environment/process_settings.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace cofferdam::guest {
namespace {

constexpr std::size_t affinity_words = 16;
constexpr std::size_t scheduling_words = 7; // struct sched_attr, which holds the policy and the nice value
constexpr std::size_t priority_words = affinity_words + scheduling_words + 1;
static_assert(priority_words + (2UL * RLIM_NLIMITS) <= process_settings{}.size());

/// Fills the first `priority_words` of the result.
process_settings read_priorities(pid_t pid) {
    constexpr int of_one_process = 1; // IOPRIO_WHO_PROCESS
    process_settings settings{};
    ::syscall(SYS_sched_getaffinity, pid, affinity_words * sizeof settings[0], settings.data());
    ::syscall(SYS_sched_getattr, pid, &settings[affinity_words], scheduling_words * sizeof settings[0], 0);
    settings[priority_words - 1] = static_cast<std::uint64_t>(::syscall(SYS_ioprio_get, of_one_process, pid));
    return settings;
}

} // namespace

process_settings read_process_settings() {
    auto settings = read_priorities(0);
    auto* next = &settings[priority_words];
    for (int resource = 0; resource < RLIM_NLIMITS; ++resource, next += 2) {
        ::syscall(SYS_prlimit64, 0, resource, nullptr, next);
    }
    return settings;
}

std::string describe_process_settings(const descriptor& proc, pid_t pid) {
    const auto priorities = read_priorities(pid);
    const descriptor limits{::openat(proc.get(), (std::to_string(pid) + "/limits").c_str(), O_RDONLY | O_CLOEXEC)};
    return read_short(limits).append(reinterpret_cast<const char*>(priorities.data()), sizeof priorities);
}

} // namespace cofferdam::guest
