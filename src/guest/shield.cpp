#include "guest/shield.hpp"

#include "guest/seccomp.hpp"

#include <span>
#include <vector>

#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

namespace cofferdam::guest {
namespace {

using namespace seccomp;

constexpr std::uint32_t guest_pid = 1;
constexpr std::uint32_t ioprio_who_process = 1;
constexpr std::uint32_t ioprio_who_user = 3;

bool install(std::span<sock_filter> program) {
    const sock_fprog filter{static_cast<unsigned short>(program.size()), program.data()};
    return ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
}

} // namespace

bool install_shield() {
    std::vector program{load(offsetof(seccomp_data, arch)), skip(native_arch, 1, 0), allow,
                        load(offsetof(seccomp_data, nr))};
    const auto on_call = [&](long number, std::initializer_list<sock_filter> rule) {
        program.push_back(skip(static_cast<std::uint32_t>(number), 0, static_cast<std::uint8_t>(rule.size())));
        program.insert(program.end(), rule);
    };
    const auto on_which_and_who = [&](long number, std::uint32_t whole_user) {
        on_call(number,
                {load_argument(0), skip(whole_user, 2, 0), load_argument(1), skip(guest_pid, 0, 1), deny, allow});
    };

    for (const long call :
         {SYS_prlimit64, SYS_sched_setaffinity, SYS_sched_setattr, SYS_sched_setparam, SYS_sched_setscheduler}) {
        on_call(call, {load_argument(0), skip(guest_pid, 0, 1), deny, allow});
    }
    on_which_and_who(SYS_setpriority, PRIO_USER);
    on_which_and_who(SYS_ioprio_set, ioprio_who_user);
    for (const long call : {SYS_add_key, SYS_keyctl, SYS_request_key}) {
        on_call(call, {deny});
    }
    program.push_back(allow);

    return install(program);
}

bool lock_tag() {
    // Other architectures are looked at too: the tag must hold against any program.
    std::array program{
        load(offsetof(seccomp_data, arch)),
        skip(native_arch, 0, 4),
        load(offsetof(seccomp_data, nr)),
        sock_filter BPF_STMT(BPF_ALU | BPF_AND | BPF_K, ~x32_flag),
        skip(SYS_setrlimit, 4, 0),
        skip(SYS_prlimit64, 5, 12),
        // Not native.
        load(offsetof(seccomp_data, nr)),
        skip(setrlimit_32_bit, 1, 0),
        skip(prlimit_32_bit, 2, 9),
        // setrlimit(resource, new)
        load_argument(0),
        skip(RLIMIT_LOCKS, 6, 7),
        // prlimit(pid, resource, new, old), which only reads if `new` is null.
        load_argument(1),
        skip(RLIMIT_LOCKS, 0, 5),
        load_argument(2),
        skip(0, 0, 2),
        load(offsetof(seccomp_data, args) + (2 * sizeof(std::uint64_t)) + sizeof(std::uint32_t)),
        skip(0, 1, 0),
        deny,
        allow,
    };
    return install(program);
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
