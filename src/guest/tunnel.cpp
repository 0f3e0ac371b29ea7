#include "guest/tunnel.hpp"

#include <algorithm>

#include <arpa/inet.h>
#include <netinet/tcp.h>

namespace cofferdam::guest {
namespace {

using protocol::tunnel_event;

/// Closes with a TCP reset, which leaves no socket in TIME_WAIT.
void abort_socket(descriptor& socket) {
    const linger no_linger{1, 0};
    ::setsockopt(socket.get(), SOL_SOCKET, SO_LINGER, &no_linger, sizeof no_linger);
    socket.close();
}

descriptor accept_from(const descriptor& listener) {
    return descriptor{::accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)};
}

/// How many connections to ports may wait, after the host has closed them, for a server to read their last bytes.
constexpr long max_closing_port_connections = 64;

bool is_to_port(std::uint64_t id) {
    return id >= protocol::first_port_connection;
}

/// Returns the errno with which a socket has failed to connect to `port`, or 0.
int connect_error(const descriptor& socket, std::uint16_t port) {
    int error = 0;
    socklen_t size = sizeof error;
    ::getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size);
    // Where nothing listens, a socket that happens to get that very port connects to itself. Both families have the
    // port in the same place.
    sockaddr_in6 own{};
    size = sizeof own;
    ::getsockname(socket.get(), reinterpret_cast<sockaddr*>(&own), &size);
    return error == 0 && ntohs(own.sin6_port) == port ? ECONNREFUSED : error;
}

} // namespace

bool tunnel::listen(const protocol::setup& setup) {
    max_connections_ = setup.max_connections;
    for (const auto service : {protocol::service::api, protocol::service::proxy}) {
        if (!(service == protocol::service::api ? setup.api_bridge : setup.proxy)) {
            continue;
        }
        sockaddr_in address{
            AF_INET, htons(port_of(service)), {::inet_addr(std::string{protocol::tunnel_address}.c_str())}, {}};
        auto& listener = listeners_[static_cast<std::size_t>(service)];
        listener = descriptor{::socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
        const int enabled = 1;
        if (!listener || ::setsockopt(listener.get(), IPPROTO_TCP, TCP_NODELAY, &enabled, sizeof enabled) != 0 ||
            ::bind(listener.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0 ||
            ::listen(listener.get(), 1024) != 0) {
            return false;
        }
    }
    return true;
}

void tunnel::add_poll_fds(std::vector<pollfd>& fds, bool accepting) const {
    const bool host_keeps_up = outgoing_.size() < protocol::stream_window;
    for (const auto& [id, conn] : connections_) {
        const bool reads =
            !conn.read_ended && conn.connecting_to == 0 && ((conn.credit > 0 && host_keeps_up) || conn.host_closed);
        const bool writes = !conn.pending.empty() || conn.connecting_to != 0;
        const auto events = static_cast<short>((reads ? POLLIN : 0) | (writes ? POLLOUT : 0));
        fds.push_back({events != 0 ? conn.socket.get() : -1, events, 0});
    }
    // Beyond the limit, connections wait in the kernel's queue.
    for (const auto& listener : listeners_) {
        fds.push_back({accepting && has_room() ? listener.get() : -1, POLLIN, 0});
    }
}

void tunnel::serve(const pollfd* polled) {
    for (auto& [id, conn] : connections_) {
        const auto [fd, events, revents] = *polled++;
        if (revents != 0 && conn.connecting_to != 0) {
            on_connected(id, conn, connect_error(conn.socket, conn.connecting_to));
        } else if (revents != 0 && (events & POLLOUT) != 0) {
            write(id, conn);
        }
        for (bool more = revents != 0 && (events & POLLIN) != 0 && conn.socket; more;) {
            more = read(id, conn) && outgoing_.size() < protocol::stream_window;
        }
    }
    erase_closed();
    for (const auto service : {protocol::service::api, protocol::service::proxy}) {
        if ((polled++)->revents != 0 && has_room()) {
            accept(service);
        }
    }
}

void tunnel::accept(protocol::service service) {
    if (auto socket = accept_from(listeners_[static_cast<std::size_t>(service)])) {
        auto& conn = connections_[++last_id_];
        conn.socket = std::move(socket);
        protocol::append_message(outgoing_,
                                 tunnel_event{last_id_, tunnel_event::open, static_cast<std::uint64_t>(service)});
        read(last_id_, conn);
    }
}

void tunnel::connect(std::uint64_t id, connection& conn, int family) {
    const auto port = htons(conn.connecting_to);
    const sockaddr_in version_4{AF_INET, port, {htonl(INADDR_LOOPBACK)}, {}};
    const sockaddr_in6 version_6{AF_INET6, port, 0, in6addr_loopback, 0};
    const auto* address = family == AF_INET ? reinterpret_cast<const sockaddr*>(&version_4)
                                            : reinterpret_cast<const sockaddr*>(&version_6);
    const int enabled = 1;
    conn.family = family;
    conn.socket = make_socket_(family);
    if (!conn.socket || ::setsockopt(conn.socket.get(), IPPROTO_TCP, TCP_NODELAY, &enabled, sizeof enabled) != 0 ||
        (::connect(conn.socket.get(), address, family == AF_INET ? sizeof version_4 : sizeof version_6) != 0 &&
         errno != EINPROGRESS)) {
        on_connected(id, conn, errno);
    }
}

void tunnel::on_connected(std::uint64_t id, connection& conn, int error) {
    if (error == 0) {
        conn.connecting_to = 0;
        protocol::append_message(outgoing_, tunnel_event{id, tunnel_event::open});
    } else if (error == ECONNREFUSED && conn.family == AF_INET) {
        // A server on "localhost" may listen only there.
        abort_socket(conn.socket);
        connect(id, conn, AF_INET6);
    } else {
        fail(id, conn, conn.family == AF_INET ? error : ECONNREFUSED);
    }
}

bool tunnel::read(std::uint64_t id, connection& conn) {
    std::array<char, protocol::tunnel_data::max_bytes> buffer;
    // After the host's `close`, incoming bytes are read and discarded. Closing a socket with unread data would reset
    // the connection, and the command would lose the response.
    const auto size = ::read(conn.socket.get(), buffer.data(),
                             conn.host_closed ? buffer.size() : std::min(buffer.size(), conn.credit));
    if (size < 0) {
        if (errno != EAGAIN) {
            fail(id, conn, errno);
        }
        return false;
    }
    conn.read_ended = size == 0;
    if (conn.host_closed) {
        return false;
    }
    conn.credit -= static_cast<std::size_t>(size);
    if (conn.read_ended) {
        protocol::append_message(outgoing_, tunnel_event{id, tunnel_event::end});
    } else {
        protocol::tunnel_data{id, {buffer.data(), static_cast<std::size_t>(size)}}.append_to(outgoing_);
    }
    return std::cmp_equal(size, buffer.size()) && conn.credit > 0;
}

void tunnel::write(std::uint64_t id, connection& conn) {
    if (!conn.pending.empty()) {
        const auto size = ::write(conn.socket.get(), conn.pending.data(), conn.pending.size());
        if (size > 0) {
            conn.pending.erase(0, static_cast<std::size_t>(size));
            grant_credit(id, conn, static_cast<std::size_t>(size));
        } else if (errno != EAGAIN && is_to_port(id)) {
            // A server may answer and close without reading all of a request, and its answer is still to be read.
            conn.pending.clear();
            if (!std::exchange(conn.write_failed, true)) {
                protocol::append_message(outgoing_, tunnel_event{id, tunnel_event::close});
            }
        } else if (errno != EAGAIN) {
            fail(id, conn, errno);
        }
    }
    if (conn.pending.empty() && conn.host_ended) {
        ::shutdown(conn.socket.get(), SHUT_WR);
    }
}

void tunnel::grant_credit(std::uint64_t id, connection& conn, std::size_t written) {
    conn.delivered += written;
    conn.uncredited += written;
    // Only a few connections are widened, since the guest's memory holds what a command stops reading.
    const auto is_wide = [](const auto& entry) { return entry.second.is_wide; };
    if (!conn.is_wide && conn.delivered >= 8 * protocol::wide_tunnel_window &&
        std::ranges::count_if(connections_, is_wide) < 2) {
        conn.is_wide = true;
        conn.uncredited += protocol::wide_tunnel_window - protocol::tunnel_window;
    }
    if (conn.uncredited >= (conn.is_wide ? protocol::wide_tunnel_window : protocol::tunnel_window) / 4) {
        protocol::append_message(outgoing_, tunnel_event{id, tunnel_event::credit, std::exchange(conn.uncredited, 0)});
    }
}

void tunnel::fail(std::uint64_t id, connection& conn, int error) {
    conn.socket.close();
    conn.pending.clear();
    conn.read_ended = true;
    conn.connecting_to = 0;
    protocol::append_message(outgoing_, tunnel_event{id, tunnel_event::abort, static_cast<std::uint64_t>(error)});
}

void tunnel::erase_closed() {
    std::erase_if(connections_, [](const auto& entry) {
        return entry.second.draining() && (entry.second.read_ended || is_to_port(entry.first));
    });
    auto first_port = connections_.lower_bound(protocol::first_port_connection);
    if (std::cmp_greater(std::distance(connections_.begin(), first_port), 2 * max_connections_)) {
        connections_.erase(
            std::ranges::find_if(connections_, [](const auto& entry) { return entry.second.draining(); }));
    }
    const auto is_closing = [](const auto& entry) { return entry.second.host_closed; };
    if (std::count_if(first_port, connections_.end(), is_closing) > max_closing_port_connections) {
        const auto oldest = std::find_if(first_port, connections_.end(), is_closing);
        abort_socket(oldest->second.socket);
        connections_.erase(oldest);
    }
}

bool tunnel::has_room() const {
    const auto counts = [](const auto& entry) { return !is_to_port(entry.first) && !entry.second.draining(); };
    return std::cmp_less(std::ranges::count_if(connections_, counts), max_connections_);
}

bool tunnel::handle(const protocol::frame& frame) {
    const bool is_data = frame.type == protocol::frame_type::tunnel_data;
    const auto data = is_data ? protocol::tunnel_data::decode(frame.payload) : std::nullopt;
    const auto event = is_data ? std::nullopt : protocol::decode<tunnel_event>(frame.payload);
    if (!data && !event) {
        return false;
    }
    if (event && event->kind == tunnel_event::connect) {
        if (!make_socket_) {
            return false;
        }
        auto& conn = connections_[event->connection];
        conn.connecting_to = static_cast<std::uint16_t>(event->number);
        connect(event->connection, conn, AF_INET);
        return true;
    }
    const auto found = connections_.find(data ? data->connection : event->connection);
    if (found == connections_.end()) {
        return true;
    }
    auto& [id, conn] = *found;
    if (data) {
        conn.pending += conn.socket ? data->bytes : "";
    } else if (event->kind == tunnel_event::credit) {
        conn.credit += event->number;
        return true;
    } else if (event->kind == tunnel_event::abort) {
        abort_socket(conn.socket);
        connections_.erase(found);
        return true;
    } else {
        conn.host_ended = true;
        conn.host_closed = event->kind == tunnel_event::close;
    }
    write(id, conn);
    erase_closed();
    return true;
}

void tunnel::abort_all() {
    for (auto& [id, conn] : connections_) {
        abort_socket(conn.socket);
    }
    connections_.clear();
    for (const auto& listener : listeners_) {
        while (auto queued = listener ? accept_from(listener) : descriptor{}) {
            ++last_id_;
            abort_socket(queued);
        }
    }
}

} // namespace cofferdam::guest
