#include "guest/pod/confinement.hpp"

#include "guest/seccomp/filter_builder.hpp"
#include "guest/users.hpp"

#include <fcntl.h>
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
        ::syscall(SYS_socket, AF_INET, SOCK_STREAM | SOCK_CLOEXEC | flags, 0, secret_[0], secret_[1]))};
    // Only a socket's first binding to a device needs no capability, so a command cannot undo it.
    return socket && ::setsockopt(socket.get(), SOL_SOCKET, SO_BINDTODEVICE, "lo", 3) == 0 ? std::move(socket)
                                                                                           : descriptor{};
}

bool loopback_socket_broker::install() {
    using namespace seccomp;
    if (::getrandom(secret_.data(), sizeof secret_, 0) != sizeof secret_) {
        return false;
    }
    filter_builder filter;
    // i386 makes sockets through socketcall, whose arguments a filter cannot see. So can io_uring.
    filter.on_any_32_bit_call(fail_with(ENOSYS));
    filter.add(calls::io_uring_setup, {}, fail_with(ENOSYS));
    filter.add(calls::socket, {argument_is(0, AF_UNIX)}, allow);
    filter.add(calls::socket, {argument_is(0, AF_NETLINK)}, allow);
    filter.add(calls::socket, {argument_is(0, AF_INET), argument_is(3, secret_[0]), argument_is(4, secret_[1])}, allow);
    filter.add(calls::socket, {argument_is(0, AF_INET)}, notify_guest);
    filter.add(calls::socket, {}, fail_with(EAFNOSUPPORT));
    listener_ = descriptor{seccomp::install(filter.build(), SECCOMP_FILTER_FLAG_NEW_LISTENER)};
    // Check that a binding cannot be undone, and that the kernel can add a descriptor to another process.
    const auto probe_socket = make_socket(0);
    seccomp_notif_addfd probe_request{};
    return listener_ && probe_socket && ::setsockopt(probe_socket.get(), SOL_SOCKET, SO_BINDTODEVICE, "", 1) != 0 &&
           ::ioctl(listener_.get(), SECCOMP_IOCTL_NOTIF_ADDFD, &probe_request) != 0 && errno == ENOENT;
}

void loopback_socket_broker::serve() const {
    seccomp_notif call{};
    if (::ioctl(listener_.get(), SECCOMP_IOCTL_NOTIF_RECV, &call) != 0) {
        return;
    }
    const auto type = static_cast<int>(call.data.args[1]);
    const auto ip_protocol = static_cast<int>(call.data.args[2]);
    seccomp_notif_resp response{.id = call.id, .val = 0, .error = -EACCES, .flags = 0};
    if ((type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) == SOCK_STREAM && (ip_protocol == 0 || ip_protocol == IPPROTO_TCP)) {
        const auto socket = make_socket(type & SOCK_NONBLOCK);
        seccomp_notif_addfd add_request{.id = call.id,
                                        .flags = 0,
                                        .srcfd = static_cast<std::uint32_t>(socket.get()),
                                        .newfd = 0,
                                        .newfd_flags = (type & SOCK_CLOEXEC) != 0 ? O_CLOEXEC : 0U};
        const int command_fd = socket ? ::ioctl(listener_.get(), SECCOMP_IOCTL_NOTIF_ADDFD, &add_request) : -1;
        response.val = std::max(command_fd, 0);
        response.error = command_fd < 0 ? -errno : 0;
    }
    ::ioctl(listener_.get(), SECCOMP_IOCTL_NOTIF_SEND, &response);
}

} // namespace cofferdam::guest
