#include "guest/limits/container_guards.hpp"

#include <sys/socket.h>

namespace cofferdam::guest {

container_guards::container_guards(environment& env, const protocol::setup& setup) : disk_(env, setup), sockets_(env) {
    if (setup.loopback_only) {
        broker_.emplace();
    }
    if (setup.workspace_on_host) {
        set_id_.emplace();
    }
    if (setup.workspace_is_read_only_copy) {
        read_only_.emplace(setup.workspace);
    }
}

void container_guards::install(protocol::hello& hello) {
    std::vector<seccomp::call_handler*> handlers;
    if (disk_.has_folders_on_disk()) {
        handlers.push_back(&disk_);
    }
    // The last of these exempts the guest's code from its own rules only, because those come last.
    for (auto* handler : std::initializer_list<seccomp::call_handler*>{
             broker_ ? &*broker_ : nullptr, set_id_ ? &*set_id_ : nullptr, read_only_ ? &*read_only_ : nullptr}) {
        if (handler != nullptr) {
            handlers.push_back(handler);
        }
    }
    const bool installed = supervisor_.install(std::move(handlers));
    if (broker_ && !(installed && broker_->works(supervisor_))) {
        hello.gaps.emplace_back("network-policy");
    } else if (!installed) {
        hello.problem = describe_error("the guest cannot filter system calls", errno);
    }
}

descriptor container_guards::make_tcp_socket(int family) const {
    // The broker's filter refuses every other family at once.
    return broker_ && family == AF_INET ? broker_->make_socket(SOCK_NONBLOCK)
                                        : descriptor{::socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
}

void container_guards::on_job_start(const protocol::command& command, bool in_sandbox) {
    if (protocol::is_internal(command.file.verb)) {
        if (!in_sandbox) {
            disk_.end();
        }
        return;
    }
    if (!in_sandbox || !std::exchange(sandbox_has_begun_, true)) {
        disk_.begin(command.disk_limit, in_sandbox);
    }
    disk_.on_job_start();
    sockets_.begin(command.memory_limit);
}

protocol::watched_limit container_guards::check(bool job_is_ending) {
    const auto now = clock::now();
    if (now >= sockets_.next_check() && sockets_.check()) {
        return protocol::watched_limit::sockets;
    }
    return now >= disk_.next_check() || (job_is_ending && disk_.may_have_passed()) ? disk_.check()
                                                                                   : protocol::watched_limit::none;
}

} // namespace cofferdam::guest
