#include "guest/pod/confinement.hpp"

#include "guest/users.hpp"

#include <fcntl.h>
#include <linux/net.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/wait.h>

namespace cofferdam::guest {

namespace {

/// Forks a child that exits with the result of `work`. Returns whether the fork and that work succeed.
template <class Work>
bool succeeds_in_child(Work work) {
    const pid_t pid = ::fork();
    if (pid == 0) {
        ::_exit(work() ? 0 : 1);
    }
    int status = 0;
    return pid > 0 && ::waitpid(pid, &status, 0) == pid && status == 0;
}

} // namespace

bool limit_processes(const protocol::setup& setup) {
    rlimit limit{};
    ::getrlimit(RLIMIT_NPROC, &limit);
    limit = {1, std::min(setup.max_processes, limit.rlim_max)};
    if (::setrlimit(RLIMIT_NPROC, &limit) != 0) {
        return false;
    }
    // With a soft limit of 1, a fork by the commands' user must fail. If it succeeds, the limit is not enforced.
    const auto cannot_fork = [] { return !succeeds_in_child([] { return true; }); };
    const bool enforced = setup.separate_user
                              ? succeeds_in_child([&] { return become_user(setup.command_user) && cannot_fork(); })
                              : cannot_fork();
    limit.rlim_cur = limit.rlim_max;
    return ::setrlimit(RLIMIT_NPROC, &limit) == 0 && enforced;
}

descriptor loopback_socket_broker::make_socket(int flags) const {
    descriptor socket{static_cast<int>(
        ::syscall(SYS_socket, AF_INET, SOCK_STREAM | SOCK_CLOEXEC | flags, 0, 0, secret_[0], secret_[1]))};
    // Only a socket's first binding to a device needs no capability, so a command cannot undo it.
    return socket && ::setsockopt(socket.get(), SOL_SOCKET, SO_BINDTODEVICE, "lo", 3) == 0 ? std::move(socket)
                                                                                           : descriptor{};
}

void loopback_socket_broker::add_rules(seccomp::filter_builder& filter, bool can_hold,
                                       const seccomp::call_secret& secret) {
    using namespace seccomp;
    secret_ = secret;
    // i386 also makes sockets through socketcall, whose arguments a filter cannot see.
    filter.add(calls::socketcall, {argument_is(0, SYS_SOCKET)}, fail_with(ENOSYS));
    filter.add(calls::socket, {argument_is(0, AF_UNIX)}, allow);
    filter.add(calls::socket, {argument_is(0, AF_NETLINK)}, allow);
    filter.add(calls::socket, {argument_is(0, AF_INET), argument_is(4, secret[0]), argument_is(5, secret[1])}, allow);
    filter.add(calls::socket, {argument_is(0, AF_INET)}, can_hold ? notify_guest : deny, fail_with(EAFNOSUPPORT));
    filter.add(calls::socket, {}, fail_with(EAFNOSUPPORT));
}

bool loopback_socket_broker::works(const seccomp::supervisor& installed) const {
    // A binding must not be one that can be undone.
    const auto probe = make_socket(0);
    return installed.can_give_descriptors() && probe &&
           ::setsockopt(probe.get(), SOL_SOCKET, SO_BINDTODEVICE, "", 1) != 0;
}

std::optional<seccomp::call_answer> loopback_socket_broker::answer(const seccomp::held_call& call) {
    if (!call.is(seccomp::calls::socket)) {
        return std::nullopt;
    }
    const auto type = static_cast<int>(call.argument(1));
    const auto ip_protocol = static_cast<int>(call.argument(2));
    if ((type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) != SOCK_STREAM || (ip_protocol != 0 && ip_protocol != IPPROTO_TCP)) {
        return seccomp::call_answer{.error = EACCES};
    }
    const auto socket = make_socket(type & SOCK_NONBLOCK);
    const int command_fd = socket ? call.give_descriptor(socket, (type & SOCK_CLOEXEC) != 0) : -1;
    return seccomp::call_answer{.error = command_fd < 0 ? errno : 0, .value = std::max(command_fd, 0)};
}

} // namespace cofferdam::guest
