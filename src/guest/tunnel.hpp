#pragma once

#include "guest/posix.hpp"
#include "protocol/tunnel.hpp"

#include <array>
#include <functional>
#include <map>

#include <poll.h>

namespace cofferdam::guest {

/// The guest's end of protocol/tunnel.hpp. It accepts and makes TCP connections, and relays their bytes without
/// parsing them.
class tunnel {
public:
    /// Makes a non-blocking TCP socket of an address family.
    using socket_maker = std::function<descriptor(int family)>;

    /// The tunnel appends its frames for the host to `outgoing`.
    explicit tunnel(std::string& outgoing) : outgoing_(outgoing) {}

    /// Lets the host ask for connections to ports.
    void allow_ports(socket_maker make_socket) { make_socket_ = std::move(make_socket); }

    /// Opens the listeners that `setup` asks for. Returns false, with errno set, on failure.
    bool listen(const protocol::setup& setup);

    /// Unless `accepting`, new connections wait in the listen queue.
    void add_poll_fds(std::vector<pollfd>& fds, bool accepting) const;
    /// Handles the events on the entries that `add_poll_fds` appended. The tunnel must not have changed since that
    /// call.
    void serve(const pollfd* polled);
    /// Handles a tunnel frame from the host. Returns false if the frame is malformed.
    bool handle(const protocol::frame& frame);

    /// Resets every connection, including those still in the listen queue, which would otherwise be attributed to the
    /// next command. Call it once no process is left.
    void abort_all();
    /// The number of connections ever accepted.
    [[nodiscard]] std::uint64_t accepted_count() const { return last_id_; }

private:
    /// One connection from a command, or to a port.
    struct connection {
        descriptor socket;   ///< Invalid once the connection has failed.
        std::string pending; ///< The host's bytes that have not been written to the socket yet.
        std::uint64_t credit = protocol::tunnel_window;
        std::uint64_t delivered = 0; ///< The bytes that have been written to the socket.
        std::uint64_t uncredited = 0;
        std::uint16_t connecting_to = 0; ///< The port, until the connection is made.
        int family = 0;                  ///< That of the address which is being tried.
        bool is_wide = false;
        bool read_ended = false;
        bool write_failed = false;
        bool host_ended = false;
        bool host_closed = false;

        /// Whether the connection only waits for the command to close it. It then does not count against the limit.
        [[nodiscard]] bool draining() const { return host_closed && pending.empty(); }
    };

    void accept(protocol::service service);
    /// Begins to connect to the loopback's address of `family`.
    void connect(std::uint64_t id, connection& conn, int family);
    /// Handles the end of an attempt to connect. `error` is an errno, or 0.
    void on_connected(std::uint64_t id, connection& conn, int error);
    /// Returns whether the socket may have more at once.
    bool read(std::uint64_t id, connection& conn);
    void write(std::uint64_t id, connection& conn);
    void grant_credit(std::uint64_t id, connection& conn, std::size_t written);
    void fail(std::uint64_t id, connection& conn, int error);
    void erase_closed();
    [[nodiscard]] bool has_room() const;

    std::string& outgoing_;
    socket_maker make_socket_;
    std::array<descriptor, 2> listeners_;
    std::size_t max_connections_ = 0;
    std::map<std::uint64_t, connection> connections_;
    std::uint64_t last_id_ = 0;
};

} // namespace cofferdam::guest
