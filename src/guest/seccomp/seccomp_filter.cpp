#include "guest/seccomp/seccomp_filter.hpp"

#include "guest/seccomp/filter_builder.hpp"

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

bool install_seccomp_filter() {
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
    return install(filter.build()) == 0;
}

bool lock_tag() {
    return seccomp::install(tag_lock_filter) == 0;
}

} // namespace cofferdam::guest
