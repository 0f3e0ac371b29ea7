#include "guest/environment/process_settings.hpp"

#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace cofferdam::guest {

process_settings read_process_settings() {
    constexpr std::size_t affinity_words = 16;
    constexpr std::size_t scheduling_words = 7; // struct sched_attr, which holds the policy and the nice value
    constexpr int of_one_process = 1;           // IOPRIO_WHO_PROCESS
    static_assert(affinity_words + scheduling_words + 1 + (2UL * RLIM_NLIMITS) <= process_settings{}.size());

    process_settings settings{};
    auto* next = settings.data();
    ::syscall(SYS_sched_getaffinity, 0, affinity_words * sizeof *next, next);
    next += affinity_words;
    ::syscall(SYS_sched_getattr, 0, next, scheduling_words * sizeof *next, 0);
    next += scheduling_words;
    *next++ = static_cast<std::uint64_t>(::syscall(SYS_ioprio_get, of_one_process, 0));
    for (int resource = 0; resource < RLIM_NLIMITS; ++resource, next += 2) {
        ::syscall(SYS_prlimit64, 0, resource, nullptr, next);
    }
    return settings;
}

} // namespace cofferdam::guest
