#include "guest/workspace/set_id_guard.hpp"

#include <algorithm>

#include <fcntl.h>
#include <sys/stat.h>

namespace cofferdam::guest {
namespace {

using seccomp::held_call;

constexpr std::uint32_t set_id_bits = S_ISUID | S_ISGID;

/// A call that changes a mode, with the positions of its arguments.
struct chmod_call {
    seccomp::system_call call;
    int descriptor;
    int path;
    int mode;
    int flags = held_call::none;
};

constexpr auto chmod_calls = std::to_array<chmod_call>({{seccomp::calls::chmod, held_call::none, 0, 1},
                                                        {seccomp::calls::fchmod, 0, held_call::none, 1},
                                                        {seccomp::calls::fchmodat, 0, 1, 2},
                                                        {seccomp::calls::fchmodat2, 0, 1, 2, 3}});

} // namespace

void set_id_guard::add_rules(seccomp::filter_builder& filter, bool can_hold, const seccomp::call_secret& secret) {
    using namespace seccomp;
    secret_ = secret;
    filter.add(calls::fchmodat, {argument_is(4, secret[0]), argument_is(5, secret[1])}, allow);
    for (const auto& changer : chmod_calls) {
        filter.add(changer.call, {argument_has_any(static_cast<std::uint32_t>(changer.mode), set_id_bits)},
                   can_hold ? notify_guest : deny, deny);
    }
    // Without one of these flags, the mode is whatever its register holds.
    constexpr std::uint32_t creates = O_CREAT | (O_TMPFILE & ~O_DIRECTORY);
    filter.add(calls::open, {argument_has_any(1, creates), argument_has_any(2, set_id_bits)}, deny);
    filter.add(calls::openat, {argument_has_any(2, creates), argument_has_any(3, set_id_bits)}, deny);
    filter.add(calls::creat, {argument_has_any(1, set_id_bits)}, deny);
    filter.add(calls::mknod, {argument_has_any(1, set_id_bits)}, deny);
    filter.add(calls::mknodat, {argument_has_any(2, set_id_bits)}, deny);
    // A filter cannot see its mode. Programs take ENOSYS for an older kernel, and use `openat`.
    filter.add(calls::openat2, {}, fail_with(ENOSYS));
}

std::optional<seccomp::call_answer> set_id_guard::answer(const held_call& call) {
    const auto* changer = std::ranges::find_if(chmod_calls, [&](const auto& listed) { return call.is(listed.call); });
    if (changer == chmod_calls.end()) {
        return std::nullopt;
    }
    // The guest has the commands' user wherever a workspace is mounted, and so can change no more than they can.
    const auto path = call.path(changer->descriptor, changer->path);
    if (!path) {
        return seccomp::call_answer{.error = EPERM};
    }
    const bool follows = changer->flags == held_call::none ||
                         (call.argument(changer->flags) & AT_SYMLINK_NOFOLLOW) == 0 ||
                         path == call.path(changer->descriptor, held_call::none);
    const descriptor file{::open(path->c_str(), O_PATH | O_CLOEXEC | (follows ? 0 : O_NOFOLLOW))};
    struct stat status{};
    if (!file || ::fstat(file.get(), &status) != 0) {
        return seccomp::call_answer{.error = errno};
    }
    const auto mode = call.argument(changer->mode) & (S_ISDIR(status.st_mode) ? 07777U : 07777U & ~set_id_bits);
    const auto opened = "/proc/self/fd/" + std::to_string(file.get());
    const bool changed = ::syscall(SYS_fchmodat, AT_FDCWD, opened.c_str(), mode, 0, secret_[0], secret_[1]) == 0;
    return seccomp::call_answer{.error = changed ? 0 : errno};
}

} // namespace cofferdam::guest
