#include "guest/seccomp/seccomp_filter.hpp"

#include "guest/seccomp/filter_builder.hpp"

#include <fcntl.h>
#include <linux/net.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <sys/resource.h>

namespace cofferdam::guest {
namespace {

constexpr std::uint32_t guest_pid = 1;
constexpr std::uint32_t ioprio_who_user = 3;

seccomp::program make_tag_lock_filter() {
    using namespace seccomp;
    filter_builder filter;
    filter.add(calls::setrlimit, {argument_is(0, RLIMIT_LOCKS)}, deny);
    // prlimit(pid, resource, new, old) only reads if `new` is null.
    filter.add(calls::prlimit64, {argument_is(2, 0), high_half_is(2, 0)}, allow);
    filter.add(calls::prlimit64, {argument_is(1, RLIMIT_LOCKS)}, deny);
    return filter.build();
}

/// This is built at startup, because the child that installs it shares the guest's memory and must not allocate.
const seccomp::program tag_lock_filter = make_tag_lock_filter();

} // namespace

bool install_seccomp_filter(bool ignores_core_limit) {
    using namespace seccomp;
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
    if (ignores_core_limit) {
        filter.add(calls::setrlimit, {argument_is(0, RLIMIT_CORE)}, fail_with(0));
        filter.add(calls::prlimit64, {argument_is(1, RLIMIT_CORE), argument_is(3, 0), high_half_is(3, 0)},
                   fail_with(0));
    }
    return install(filter.build()) == 0;
}

bool install_clean_filter() {
    using namespace seccomp;
    constexpr std::uint32_t ipv6_flow_label_manager = 32;
    filter_builder filter;
    // A filter cannot see the arguments of these. Programs take ENOSYS for an older kernel, and use other calls.
    filter.deny_x32();
    for (const auto call : std::initializer_list<std::uint32_t>{SYS_SOCKET, SYS_SOCKETPAIR, SYS_SETSOCKOPT}) {
        filter.add(calls::socketcall, {argument_is(0, call)}, fail_with(ENOSYS));
    }
    filter.add(calls::io_uring_setup, {}, fail_with(ENOSYS));
    // Docker's profile denies these too, and other engines' may not.
    filter.deny_new_namespaces();
    for (const auto call : {calls::bpf, calls::perf_event_open, calls::unshare, calls::userfaultfd}) {
        filter.add(call, {}, deny);
    }
    // A write hint stays with its inode, and a flow label with the network namespace.
    filter.add(calls::fcntl, {argument_is(1, F_SET_RW_HINT)}, deny);
    filter.add(calls::fcntl64, {argument_is(1, F_SET_RW_HINT)}, deny);
    filter.add(calls::setsockopt, {argument_is(1, IPPROTO_IPV6), argument_is(2, ipv6_flow_label_manager)}, deny);
    // Other sockets reach tables of the kernel, such as the addresses that earlier connections went to.
    for (const auto family : std::initializer_list<std::uint32_t>{AF_UNIX, AF_INET, AF_INET6}) {
        filter.add(calls::socket, {argument_is(0, family)}, allow);
    }
    filter.add(calls::socket, {argument_is(0, AF_NETLINK), argument_is(2, NETLINK_ROUTE)}, allow);
    filter.add(calls::socket, {}, fail_with(EAFNOSUPPORT));
    filter.add(calls::socketpair, {argument_is(0, AF_UNIX)}, allow);
    filter.add(calls::socketpair, {}, fail_with(EAFNOSUPPORT));
    return install(filter.build()) == 0;
}

bool lock_tag() {
    return seccomp::install(tag_lock_filter) == 0;
}

} // namespace cofferdam::guest
