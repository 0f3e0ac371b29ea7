#include "guest/pod/confinement.hpp"

#include "guest/seccomp/filter_builder.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/wait.h>

namespace cofferdam::guest {

bool limit_processes(std::uint64_t most) {
    rlimit limit{};
    ::getrlimit(RLIMIT_NPROC, &limit);
    limit = {1, std::min(most, limit.rlim_max)};
    if (::setrlimit(RLIMIT_NPROC, &limit) != 0) {
        return false;
    }
    const pid_t one_too_many = ::fork();
    if (one_too_many == 0) {
        ::_exit(0);
    }
    if (one_too_many > 0) {
        ::waitpid(one_too_many, nullptr, 0);
    }
    limit.rlim_cur = limit.rlim_max;
    return ::setrlimit(RLIMIT_NPROC, &limit) == 0 && one_too_many < 0;
}

bool dies_as_a_group() {
    return read_short(open_for_reading("/sys/fs/cgroup/memory.oom.group")).starts_with('1');
}

descriptor loopback_keeper::make_socket(int flags) const {
    descriptor made{
        static_cast<int>(::syscall(SYS_socket, AF_INET, SOCK_STREAM | SOCK_CLOEXEC | flags, 0, pass_[0], pass_[1]))};
    // Only the first binding needs no capability.
    return made && ::setsockopt(made.get(), SOL_SOCKET, SO_BINDTODEVICE, "lo", 3) == 0 ? std::move(made) : descriptor{};
}

bool loopback_keeper::install() {
    using namespace seccomp;
    if (::getrandom(pass_.data(), sizeof pass_, 0) != sizeof pass_) {
        return false;
    }
    filter_builder filter;
    // i386 makes sockets through socketcall, whose arguments a filter cannot see. So can io_uring.
    filter.on_any_32_bit_call(fail_with(ENOSYS));
    filter.add(calls::io_uring_setup, {}, fail_with(ENOSYS));
    filter.add(calls::socket, {argument_is(0, AF_UNIX)}, allow);
    filter.add(calls::socket, {argument_is(0, AF_NETLINK)}, allow);
    filter.add(calls::socket, {argument_is(0, AF_INET), argument_is(3, pass_[0]), argument_is(4, pass_[1])}, allow);
    filter.add(calls::socket, {argument_is(0, AF_INET)}, ask_guest);
    filter.add(calls::socket, {}, fail_with(EAFNOSUPPORT));
    listener_ = descriptor{seccomp::install(filter.build(), SECCOMP_FILTER_FLAG_NEW_LISTENER)};
    const auto trial = make_socket(0);
    seccomp_notif_addfd for_nobody{};
    return listener_ && trial && ::setsockopt(trial.get(), SOL_SOCKET, SO_BINDTODEVICE, "", 1) != 0 &&
           ::ioctl(listener_.get(), SECCOMP_IOCTL_NOTIF_ADDFD, &for_nobody) != 0 && errno == ENOENT;
}

void loopback_keeper::serve() const {
    seccomp_notif call{};
    if (::ioctl(listener_.get(), SECCOMP_IOCTL_NOTIF_RECV, &call) != 0) {
        return;
    }
    const auto type = static_cast<int>(call.data.args[1]);
    const auto wanted = static_cast<int>(call.data.args[2]);
    seccomp_notif_resp answer{.id = call.id, .val = 0, .error = -EACCES, .flags = 0};
    if ((type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) == SOCK_STREAM && (wanted == 0 || wanted == IPPROTO_TCP)) {
        const auto made = make_socket(type & SOCK_NONBLOCK);
        seccomp_notif_addfd gift{.id = call.id,
                                 .flags = 0,
                                 .srcfd = static_cast<std::uint32_t>(made.get()),
                                 .newfd = 0,
                                 .newfd_flags = (type & SOCK_CLOEXEC) != 0 ? O_CLOEXEC : 0U};
        const int given = made ? ::ioctl(listener_.get(), SECCOMP_IOCTL_NOTIF_ADDFD, &gift) : -1;
        answer.val = std::max(given, 0);
        answer.error = given < 0 ? -errno : 0;
    }
    ::ioctl(listener_.get(), SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

} // namespace cofferdam::guest
