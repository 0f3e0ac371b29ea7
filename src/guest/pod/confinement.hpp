#pragma once

// Kubernetes cannot enforce some limits for a pod, so the guest enforces or checks them from inside.

#include "guest/posix.hpp"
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
class loopback_socket_broker {
public:
    /// Installs the filter. Returns false if this kernel cannot enforce the restriction.
    bool install();

    [[nodiscard]] int poll_fd() const { return listener_.get(); }
    /// Answers one request for a socket.
    void serve() const;

private:
    [[nodiscard]] descriptor make_socket(int flags) const;

    descriptor listener_;
    /// The filter allows a `socket` call that has these random values as extra arguments, as the guest's own calls do.
    std::array<std::uint32_t, 2> secret_{};
};

} // namespace cofferdam::guest
