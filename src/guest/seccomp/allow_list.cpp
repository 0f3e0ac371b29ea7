// The ranges below have the calls that the default profiles of Docker 20.10 and of Docker 29 both allow to a container
// without further capabilities. The test oci/parity tries every number on both engines. They leave out:
//
//   mounts and namespaces   mount, umount2, pivot_root, the fs* and *_mount calls, open_tree, unshare, setns
//   the machine             reboot, kexec_*, *_module, swapon, swapoff, acct, syslog, quotactl*, ioperm, iopl, vhangup,
//                           sethostname, setdomainname, settimeofday, clock_settime
//   large kernel interfaces bpf, perf_event_open, io_uring_*, userfaultfd, fanotify_init, the keyrings, NUMA policies,
//                           pkey_*
//   other processes         *_handle_at, kcmp, pidfd_getfd, process_madvise, process_vm_*
//   obsolete calls          uselib, ustat, sysfs, _sysctl, vm86, and those that the kernel no longer has

#include "guest/seccomp/allow_list.hpp"

#include "guest/seccomp/filter_builder.hpp"

#include <array>

#include <linux/capability.h>
#include <sys/personality.h>
#include <sys/socket.h>

namespace cofferdam::guest {
namespace {

using seccomp::number_range;

// clang-format off
#if defined(__x86_64__)
constexpr auto allowed_native_calls = std::to_array<number_range>({
    {0, 102}, {104, 133}, {135, 135}, {137, 138}, {140, 152}, {154, 154}, {157, 162}, {186, 211}, {213, 226},
    {228, 235}, {240, 245}, {247, 247}, {251, 255}, {257, 271}, {273, 278}, {280, 297}, {299, 299}, {301, 302},
    {305, 307}, {309, 309}, {314, 319}, {322, 322}, {324, 328}, {332, 334}});
constexpr auto allowed_compat_calls = std::to_array<number_range>({
    {0, 16}, {19, 20}, {23, 24}, {26, 27}, {29, 30}, {33, 33}, {36, 43}, {45, 47}, {49, 50}, {54, 55}, {57, 57},
    {60, 61}, {63, 66}, {70, 71}, {75, 78}, {80, 83}, {85, 85}, {90, 97}, {99, 100}, {102, 102}, {104, 108},
    {114, 114}, {116, 120}, {122, 126}, {132, 133}, {136, 136}, {138, 148}, {150, 165}, {168, 168}, {170, 187},
    {190, 216}, {218, 221}, {224, 250}, {252, 252}, {254, 263}, {265, 272}, {277, 282}, {284, 284}, {289, 293},
    {295, 309}, {311, 316}, {318, 335}, {337, 337}, {339, 340}, {343, 345}, {351, 356}, {358, 373},
    {375, 379}, {383, 386}, {393, 403}, {405, 414}, {416, 423}});
#else
constexpr auto allowed_native_calls = std::to_array<number_range>({
    {0, 17}, {19, 38}, {43, 57}, {59, 59}, {61, 88}, {90, 96}, {98, 103}, {107, 111}, {113, 115}, {117, 141},
    {143, 160}, {163, 169}, {171, 216}, {220, 223}, {226, 234}, {240, 240}, {242, 243}, {260, 261}, {263, 263},
    {266, 267}, {269, 269}, {274, 279}, {281, 281}, {283, 287}, {291, 293}});
/// The last ranges are Arm's own calls: breakpoint, cacheflush and set_tls.
constexpr auto allowed_compat_calls = std::to_array<number_range>({
    {0, 6}, {8, 12}, {14, 16}, {19, 20}, {23, 24}, {26, 26}, {29, 29}, {33, 33}, {36, 43}, {45, 47}, {49, 50},
    {54, 55}, {57, 57}, {60, 61}, {63, 66}, {70, 71}, {75, 75}, {77, 78}, {80, 81}, {83, 83}, {85, 85}, {91, 97},
    {99, 100}, {104, 108}, {114, 114}, {116, 116}, {118, 120}, {122, 122}, {124, 126}, {132, 133}, {136, 136},
    {138, 148}, {150, 165}, {168, 168}, {170, 187}, {190, 217}, {219, 221}, {224, 248}, {250, 253}, {256, 261},
    {263, 270}, {274, 308}, {312, 312}, {314, 318}, {322, 336}, {338, 343}, {345, 346}, {348, 363}, {365, 366},
    {368, 369}, {372, 374}, {380, 385}, {387, 387}, {389, 393}, {397, 399}, {403, 403}, {405, 414}, {416, 423},
    {0xf0001, 0xf0002}, {0xf0005, 0xf0005}});
#endif
/// From 424 on, a call has the same number everywhere.
constexpr auto allowed_new_calls = std::to_array<number_range>({
    {424, 424}, {434, 434}, {436, 437}, {439, 439}, {441, 441}, {444, 449}});
// clang-format on

/// Programs take ENOSYS for an older kernel, and use other calls. This range includes every x32 call.
constexpr std::array unknown_calls{number_range{450, UINT32_MAX}};
constexpr std::array all_calls{number_range{0, UINT32_MAX}};

} // namespace

bool install_allow_list(std::uint64_t capabilities) {
    using namespace seccomp;
    filter_builder filter;
    filter.deny_x32();
    filter.deny_new_namespaces();
    // The first reaches the hypervisor, and the second the kernel's ciphers.
    for (const auto family : std::initializer_list<std::uint32_t>{AF_VSOCK, AF_ALG}) {
        filter.add(calls::socket, {argument_is(0, family)}, deny);
    }
    // The last of these only asks for the present value.
    for (const auto persona : std::initializer_list<std::uint32_t>{PER_LINUX, PER_LINUX32, UNAME26,
                                                                   unsigned{UNAME26} | PER_LINUX32, UINT32_MAX}) {
        filter.add(calls::personality, {argument_is(0, persona)}, allow);
    }
    filter.add(calls::personality, {}, deny);
    if ((capabilities & (1U << CAP_SYS_CHROOT)) == 0) {
        filter.add(calls::chroot, {}, deny);
    }
    filter.add_ranges(allowed_native_calls, allowed_compat_calls, allow);
    filter.add_ranges(allowed_new_calls, allowed_new_calls, allow);
    filter.add_ranges(unknown_calls, unknown_calls, fail_with(ENOSYS));
    filter.add_ranges(all_calls, all_calls, deny);
    return install(filter.build()) == 0;
}

} // namespace cofferdam::guest
