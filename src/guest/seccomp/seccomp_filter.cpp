#include "guest/seccomp/seccomp_filter.hpp"

#include "guest/seccomp/filter_builder.hpp"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

namespace cofferdam::guest {
namespace {

using namespace seccomp;

constexpr std::uint32_t guest_pid = 1;
constexpr std::uint32_t ioprio_who_process = 1;
constexpr std::uint32_t ioprio_who_user = 3;

program make_tag_lock() {
    filter_builder filter;
    filter.add(calls::setrlimit, {argument_is(0, RLIMIT_LOCKS)}, deny);
    // prlimit(pid, resource, new, old) only reads if `new` is null.
    filter.add(calls::prlimit64, {argument_is(2, 0), high_half_is(2, 0)}, allow);
    filter.add(calls::prlimit64, {argument_is(1, RLIMIT_LOCKS)}, deny);
    return filter.build();
}

/// Built ahead, because the child that installs it shares the guest's memory and must not allocate.
const program tag_lock = make_tag_lock();

} // namespace

bool install_shield() {
    filter_builder filter;
    for (const auto call : {calls::prlimit64, calls::sched_setaffinity, calls::sched_setattr, calls::sched_setparam,
                            calls::sched_setscheduler}) {
        filter.add(call, {argument_is(0, guest_pid)}, deny);
    }
    // These two take a kind of target and then its id. All processes of a user would include the guest.
    filter.add(calls::setpriority, {argument_is(0, PRIO_USER)}, deny);
    filter.add(calls::setpriority, {argument_is(1, guest_pid)}, deny);
    filter.add(calls::ioprio_set, {argument_is(0, ioprio_who_user)}, deny);
    filter.add(calls::ioprio_set, {argument_is(1, guest_pid)}, deny);
    for (const auto call : {calls::add_key, calls::keyctl, calls::request_key}) {
        filter.add(call, {}, deny);
    }
    return install(filter.build()) == 0;
}

bool lock_tag() {
    return install(tag_lock) == 0;
}

process_settings read_process_settings() {
    constexpr std::size_t affinity_words = 16;
    constexpr std::size_t scheduling_words = 7; // struct sched_attr, which holds the policy and the nice value
    static_assert(affinity_words + scheduling_words + 1 + (2UL * RLIM_NLIMITS) <= process_settings{}.size());

    process_settings settings{};
    auto* next = settings.data();
    ::syscall(SYS_sched_getaffinity, 0, affinity_words * sizeof *next, next);
    next += affinity_words;
    ::syscall(SYS_sched_getattr, 0, next, scheduling_words * sizeof *next, 0);
    next += scheduling_words;
    *next++ = static_cast<std::uint64_t>(::syscall(SYS_ioprio_get, ioprio_who_process, 0));
    for (int resource = 0; resource < RLIM_NLIMITS; ++resource, next += 2) {
        ::syscall(SYS_prlimit64, 0, resource, nullptr, next);
    }
    return settings;
}

} // namespace cofferdam::guest
