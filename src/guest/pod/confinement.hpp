#pragma once

// The promises that a pod cannot keep by itself.

#include "guest/posix.hpp"
#include "protocol/messages.hpp"

#include <array>

namespace cofferdam::guest {

/// Limits the processes and threads of the guest's user, who must be this container's alone. False if that has no
/// effect here.
bool limit_processes(std::uint64_t most);

/// Whether the kernel kills the whole container when one process runs out of memory.
bool dies_as_a_group();

/// Keeps commands to the loopback in a container that has a real interface, with no privileges: a seccomp filter has
/// the guest make their TCP sockets, which it binds to that device for good. Other sockets could be steered elsewhere,
/// by a packet's options or an address's scope, so there are none but Unix and netlink ones.
class loopback_keeper {
public:
    /// False if this kernel cannot do it.
    bool install();

    [[nodiscard]] int poll_fd() const { return listener_.get(); }
    void serve() const;

private:
    [[nodiscard]] descriptor make_socket(int flags) const;

    descriptor listener_;
    std::array<std::uint32_t, 2> pass_{}; ///< As further arguments, it lets the guest's own calls through.
};

} // namespace cofferdam::guest
