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
    for (const auto& [id, conn] : connections_) {
        const auto events =
            static_cast<short>((!conn.read_ended && (conn.credit > 0 || conn.host_closed) ? POLLIN : 0) |
                               (conn.pending.empty() ? 0 : POLLOUT));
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
        if (revents != 0 && (events & POLLOUT) != 0) {
            write(id, conn);
        }
        if (revents != 0 && (events & POLLIN) != 0 && conn.socket) {
            read(id, conn);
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

void tunnel::read(std::uint64_t id, connection& conn) {
    std::array<char, protocol::tunnel_data::max_bytes> buffer;
    // After the host's `close`, incoming bytes are read and discarded. Closing a socket with unread data would reset
    // the connection, and the command would lose the response.
    const auto size = ::read(conn.socket.get(), buffer.data(),
                             conn.host_closed ? buffer.size() : std::min(buffer.size(), conn.credit));
    if (size < 0) {
        if (errno != EAGAIN) {
            fail(id, conn);
        }
        return;
    }
    conn.read_ended = size == 0;
    if (conn.host_closed) {
        return;
    }
    conn.credit -= static_cast<std::size_t>(size);
    if (conn.read_ended) {
        protocol::append_message(outgoing_, tunnel_event{id, tunnel_event::end});
    } else {
        protocol::append_message(outgoing_, protocol::tunnel_data{id, {buffer.data(), static_cast<std::size_t>(size)}});
    }
}

void tunnel::write(std::uint64_t id, connection& conn) {
    if (!conn.pending.empty()) {
        const auto size = ::write(conn.socket.get(), conn.pending.data(), conn.pending.size());
        if (size > 0) {
            conn.pending.erase(0, static_cast<std::size_t>(size));
            grant_credit(id, conn, static_cast<std::size_t>(size));
        } else if (errno != EAGAIN) {
            fail(id, conn);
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
    if (!conn.is_wide || conn.uncredited >= protocol::wide_tunnel_window / 4) {
        protocol::append_message(outgoing_, tunnel_event{id, tunnel_event::credit, std::exchange(conn.uncredited, 0)});
    }
}

void tunnel::fail(std::uint64_t id, connection& conn) {
    conn.socket.close();
    conn.pending.clear();
    conn.read_ended = true;
    protocol::append_message(outgoing_, tunnel_event{id, tunnel_event::abort});
}

void tunnel::erase_closed() {
    std::erase_if(connections_, [](const auto& entry) {
        return entry.second.host_closed && entry.second.read_ended && entry.second.pending.empty();
    });
    if (connections_.size() > 2 * max_connections_) {
        connections_.erase(
            std::ranges::find_if(connections_, [](const auto& entry) { return entry.second.draining(); }));
    }
}

bool tunnel::has_room() const {
    return std::cmp_less(
        std::ranges::count_if(connections_, [](const auto& entry) { return !entry.second.draining(); }),
        max_connections_);
}

bool tunnel::handle(const protocol::frame& frame) {
    const bool is_data = frame.type == protocol::frame_type::tunnel_data;
    const auto data = is_data ? protocol::decode<protocol::tunnel_data>(frame.payload) : std::nullopt;
    const auto event = is_data ? std::nullopt : protocol::decode<tunnel_event>(frame.payload);
    if (!data && !event) {
        return false;
    }
    const auto found = connections_.find(data ? data->connection : event->connection);
    if (found == connections_.end()) {
        return true;
    }
    auto& [id, conn] = *found;
    if (data) {
        conn.pending += conn.socket ? std::string_view{data->bytes} : "";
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
