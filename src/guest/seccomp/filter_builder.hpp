#pragma once

// Builds seccomp filters from rules. Every rule applies to every system call ABI that a command can use: the native
// one, x32 on x86-64, and the 32-bit one (i386 or Arm).

#include <cerrno>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <vector>

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>

namespace cofferdam::guest::seccomp {

/// A system call, by its number in the native ABI and in the 32-bit one. x32 has the native numbers of these calls.
struct system_call {
    std::uint32_t native;
    std::uint32_t compat;
};

/// Chooses the 32-bit number of a call that i386 and Arm number differently.
constexpr std::uint32_t on_i386_or_arm([[maybe_unused]] std::uint32_t on_i386, [[maybe_unused]] std::uint32_t on_arm) {
#if defined(__x86_64__)
    return on_i386;
#elif defined(__aarch64__) && defined(__AARCH64EL__)
    return on_arm;
#else
#error "The guest supports x86-64 and little-endian arm64"
#endif
}

/// The number of a call that an ABI does not have.
inline constexpr std::uint32_t no_call = 0xffff;

/// Returns a call that arm64 has only in its form with a folder's descriptor.
constexpr system_call before_arm64([[maybe_unused]] std::uint32_t on_x86_64, std::uint32_t compat) {
    return {on_i386_or_arm(on_x86_64, no_call), compat};
}

namespace calls {
inline constexpr system_call chmod = before_arm64(90, 15);
inline constexpr system_call creat = before_arm64(85, 8);
inline constexpr system_call fallocate{SYS_fallocate, on_i386_or_arm(324, 352)};
inline constexpr system_call fchmod{SYS_fchmod, 94};
inline constexpr system_call fchmodat{SYS_fchmodat, on_i386_or_arm(306, 333)};
inline constexpr system_call fchmodat2{452, 452};
inline constexpr system_call fcntl64{no_call, 221};
inline constexpr system_call ioctl{SYS_ioctl, 54}; ///< x32 has another number.
inline constexpr system_call mknod = before_arm64(133, 14);
inline constexpr system_call mknodat{SYS_mknodat, on_i386_or_arm(297, 324)};
inline constexpr system_call open = before_arm64(2, 5);
inline constexpr system_call openat{SYS_openat, on_i386_or_arm(295, 322)};
inline constexpr system_call openat2{437, 437};
inline constexpr system_call socketcall{no_call, 102};
inline constexpr system_call add_key{SYS_add_key, on_i386_or_arm(286, 309)};
inline constexpr system_call bpf{SYS_bpf, on_i386_or_arm(357, 386)};
inline constexpr system_call chroot{SYS_chroot, 61};
inline constexpr system_call clone{SYS_clone, 120};
inline constexpr system_call clone3{SYS_clone3, 435};
inline constexpr system_call fcntl{SYS_fcntl, 55};
inline constexpr system_call io_uring_setup{SYS_io_uring_setup, 425};
inline constexpr system_call ioprio_set{SYS_ioprio_set, on_i386_or_arm(289, 314)};
inline constexpr system_call keyctl{SYS_keyctl, on_i386_or_arm(288, 311)};
inline constexpr system_call perf_event_open{SYS_perf_event_open, on_i386_or_arm(336, 364)};
inline constexpr system_call personality{SYS_personality, 136};
inline constexpr system_call prlimit64{SYS_prlimit64, on_i386_or_arm(340, 369)};
inline constexpr system_call request_key{SYS_request_key, on_i386_or_arm(287, 310)};
inline constexpr system_call sched_setaffinity{SYS_sched_setaffinity, 241};
inline constexpr system_call sched_setattr{SYS_sched_setattr, on_i386_or_arm(351, 380)};
inline constexpr system_call sched_setparam{SYS_sched_setparam, 154};
inline constexpr system_call sched_setscheduler{SYS_sched_setscheduler, 156};
inline constexpr system_call setpriority{SYS_setpriority, 97};
inline constexpr system_call setrlimit{SYS_setrlimit, 75};
inline constexpr system_call setsockopt{SYS_setsockopt, on_i386_or_arm(366, 294)}; ///< x32 has another number.
inline constexpr system_call socket{SYS_socket, on_i386_or_arm(359, 281)};
inline constexpr system_call socketpair{SYS_socketpair, on_i386_or_arm(360, 288)};
inline constexpr system_call unshare{SYS_unshare, on_i386_or_arm(310, 337)};
inline constexpr system_call userfaultfd{SYS_userfaultfd, on_i386_or_arm(374, 388)};
} // namespace calls

/// What the kernel does with a call: a SECCOMP_RET_ value.
using action = std::uint32_t;

inline constexpr action allow = SECCOMP_RET_ALLOW;
inline constexpr action notify_guest = SECCOMP_RET_USER_NOTIF;

constexpr action fail_with(std::uint32_t error) {
    return SECCOMP_RET_ERRNO | error;
}

inline constexpr action deny = fail_with(EPERM);

/// Holds if the 32-bit word at `offset` of `seccomp_data` passes `test` with `value`.
struct condition {
    std::uint32_t offset;
    std::uint32_t value;
    std::uint16_t test = BPF_JEQ;
    bool negated = false;
};

/// Compares the low half of an argument, which is all that the kernel reads of an `int`.
condition argument_is(std::uint32_t index, std::uint32_t value);
/// Holds if the low half of an argument has any of `bits`.
condition argument_has_any(std::uint32_t index, std::uint32_t bits);
/// Compares the high half of an argument, which is needed for a pointer.
condition high_half_is(std::uint32_t index, std::uint32_t value);

/// The system calls from one number to another, both included.
struct number_range {
    std::uint32_t first;
    std::uint32_t last;
};

using program = std::vector<sock_filter>;

/// A list of rules. The first that matches a call decides, and a call that none matches is allowed.
class filter_builder {
public:
    /// Adds a rule that matches `call` if all the conditions hold.
    void add(system_call call, std::initializer_list<condition> conditions, action result);

    /// The same, with another action for the 32-bit ABI.
    void add(system_call call, std::initializer_list<condition> conditions, action result, action compat_result);

    /// Adds a rule that matches the calls in the ranges for their ABI.
    void add_ranges(std::span<const number_range> native, std::span<const number_range> compat, action result);

    /// Keeps `clone` from making namespaces. A filter cannot see the flags of `clone3`, so that fails with ENOSYS.
    void deny_new_namespaces();
    /// Makes every x32 call fail as on a kernel without that ABI. Call this before `add`.
    void deny_x32();
    /// Allows all that the guest's own code calls, and that no earlier rule matches. A command that knows where that
    /// code is can pass for it, so later rules must be no security boundary.
    void allow_own_code();

    [[nodiscard]] program build() const;

private:
    static sock_filter return_action(action result) { return BPF_STMT(BPF_RET | BPF_K, result); }
    static void append_rule(program& rules, std::uint32_t number, std::initializer_list<condition> conditions,
                            action result);

    program native_;
    program compat_;
};

/// Applies `filter` to this process and its descendants. It does not allocate.
/// Returns what seccomp(2) does: -1 on failure, and with SECCOMP_FILTER_FLAG_NEW_LISTENER a descriptor.
int install(const program& filter, unsigned flags = 0);

} // namespace cofferdam::guest::seccomp
