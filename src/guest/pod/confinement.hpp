#pragma once

// Kubernetes cannot enforce some limits for a pod, so the guest enforces or checks them from inside.

#include "guest/seccomp/supervisor.hpp"
#include "protocol/messages.hpp"

#include <array>

namespace cofferdam::guest {

/// Limits the processes and threads of the commands' user id, which no other container may share. Returns false if the
/// limit has no effect on this system.
bool limit_processes(const protocol::setup& setup);

/// Restricts commands to the loopback in a container that has a real network interface, without needing privileges.
///
/// A seccomp filter passes their requests for TCP sockets to the guest, which creates each socket and binds it to the
/// loopback device permanently. Other kinds of socket could be routed elsewhere, by a packet's options or an address's
/// scope, so only Unix and netlink sockets are allowed besides.
class loopback_socket_broker final : public seccomp::call_handler {
public:
    void add_rules(seccomp::filter_builder& filter, bool can_hold, const seccomp::call_secret& secret) override;
    std::optional<seccomp::call_answer> answer(const seccomp::held_call& call) override;

    /// Whether this kernel can enforce the restriction. Ask once `installed` has the broker's rules.
    [[nodiscard]] bool works(const seccomp::supervisor& installed) const;

    /// Makes a TCP socket that is bound to the loopback. The guest's own call of `socket` would wait for the guest.
    [[nodiscard]] descriptor make_socket(int flags) const;

private:
    seccomp::call_secret secret_{};
};

} // namespace cofferdam::guest
