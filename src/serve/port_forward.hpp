#pragma once

#include <cofferdam/sandbox.hpp>

namespace cofferdam::serve {

/// Listens on this machine's loopback, and relays each connection to a port of a sandbox. Destroying it closes the
/// listener and every connection.
///
/// Thread safety: the sandbox's executor must have only one thread, on which this object is used too.
class port_forward {
public:
    /// `box` should be a handle that does not close its sandbox. A `local_port` of 0 picks a free one. Throws
    /// `boost::system::system_error` if it cannot listen.
    port_forward(sandbox box, std::uint16_t port, std::uint16_t local_port);
    port_forward(port_forward&&) noexcept = default;
    port_forward& operator=(port_forward&&) = delete;
    ~port_forward();

    [[nodiscard]] std::uint16_t local_port() const;

private:
    struct state;
    std::shared_ptr<state> state_;
};

} // namespace cofferdam::serve
