#pragma once

// The words of a seccomp filter.

#include <cerrno>
#include <cstddef>
#include <cstdint>

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>

namespace cofferdam::guest::seccomp {

#if defined(__x86_64__)
inline constexpr std::uint32_t native_arch = AUDIT_ARCH_X86_64;
inline constexpr std::uint32_t prlimit_32_bit = 340;
#elif defined(__aarch64__) && defined(__AARCH64EL__)
inline constexpr std::uint32_t native_arch = AUDIT_ARCH_AARCH64;
inline constexpr std::uint32_t prlimit_32_bit = 369;
#else
#error "The guest supports x86-64 and little-endian arm64"
#endif

inline constexpr std::uint32_t setrlimit_32_bit = 75;
inline constexpr std::uint32_t x32_flag = 0x40000000;

constexpr sock_filter fail_with(std::uint32_t error) {
    return BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error);
}

inline constexpr sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
inline constexpr sock_filter deny = fail_with(EPERM);

constexpr sock_filter load(std::size_t offset) {
    return BPF_STMT(BPF_LD | BPF_W | BPF_ABS, static_cast<std::uint32_t>(offset));
}

/// The low half, which is all that the kernel reads of an `int`.
constexpr sock_filter load_argument(std::size_t index) {
    return load(offsetof(seccomp_data, args) + (index * sizeof(std::uint64_t)));
}

constexpr sock_filter skip(std::uint32_t value, std::uint8_t if_equal, std::uint8_t otherwise) {
    return BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, if_equal, otherwise);
}

} // namespace cofferdam::guest::seccomp
