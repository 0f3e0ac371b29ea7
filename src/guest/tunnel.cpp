#include "guest/tunnel.hpp"

#include <algorithm>

#include <arpa/inet.h>
#include <netinet/tcp.h>

namespace cofferdam::guest {
namespace {

using protocol::service;
using event = protocol::tunnel_event;

void reset(descriptor& socket) {
    const linger at_once{1, 0};
    ::setsockopt(socket.get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    socket.close();
}

descriptor accept_from(const descriptor& listener) {
    return descriptor{::accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)};
}

} // namespace

bool tunnel::listen(const protocol::setup& setup) {
    most_ = setup.max_connections;
    for (const auto which : {service::api, service::proxy}) {
        if (!(which == service::api ? setup.api_bridge : setup.proxy)) {
            continue;
        }
        sockaddr_in address{
            AF_INET, htons(port_of(which)), {::inet_addr(std::string{protocol::tunnel_address}.c_str())}, {}};
        auto& listener = listeners_[static_cast<std::size_t>(which)];
        listener = descriptor{::socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
        const int on = 1;
        if (!listener || ::setsockopt(listener.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
            ::bind(listener.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0 ||
            ::listen(listener.get(), 1024) != 0) {
            return false;
        }
    }
    return true;
}

void tunnel::add_to(std::vector<pollfd>& fds) const {
    for (const auto& [id, one] : connections_) {
        const auto wanted = static_cast<short>((!one.read_all && (one.credit > 0 || one.host_closed) ? POLLIN : 0) |
                                               (one.pending.empty() ? 0 : POLLOUT));
        fds.push_back({wanted != 0 ? one.socket.get() : -1, wanted, 0});
    }
    // Beyond the limit, connections wait in the kernel's queue.
    for (const auto& listener : listeners_) {
        fds.push_back({has_room() ? listener.get() : -1, POLLIN, 0});
    }
}

void tunnel::serve(const pollfd* polled) {
    for (auto& [id, one] : connections_) {
        const auto [fd, wanted, happened] = *polled++;
        if (happened != 0 && (wanted & POLLOUT) != 0) {
            write(id, one);
        }
        if (happened != 0 && (wanted & POLLIN) != 0 && one.socket) {
            read(id, one);
        }
    }
    forget_closed();
    for (const auto which : {service::api, service::proxy}) {
        if ((polled++)->revents != 0 && has_room()) {
            accept(which);
        }
    }
}

void tunnel::accept(service which) {
    if (auto socket = accept_from(listeners_[static_cast<std::size_t>(which)])) {
        auto& one = connections_[++last_id_];
        one.socket = std::move(socket);
        protocol::append_message(wire_, event{last_id_, event::open, static_cast<std::uint64_t>(which)});
        read(last_id_, one);
    }
}

void tunnel::read(std::uint64_t id, connection& one) {
    std::array<char, protocol::tunnel_data::most> block;
    // After a close, what comes is dropped: closing on unread data would reset the connection, and lose the answer.
    const auto size =
        ::read(one.socket.get(), block.data(), one.host_closed ? block.size() : std::min(block.size(), one.credit));
    if (size < 0) {
        if (errno != EAGAIN) {
            fail(id, one);
        }
        return;
    }
    one.read_all = size == 0;
    if (one.host_closed) {
        return;
    }
    one.credit -= static_cast<std::size_t>(size);
    if (one.read_all) {
        protocol::append_message(wire_, event{id, event::end});
    } else {
        protocol::append_message(wire_, protocol::tunnel_data{id, {block.data(), static_cast<std::size_t>(size)}});
    }
}

void tunnel::write(std::uint64_t id, connection& one) {
    if (!one.pending.empty()) {
        const auto size = ::write(one.socket.get(), one.pending.data(), one.pending.size());
        if (size > 0) {
            one.pending.erase(0, static_cast<std::size_t>(size));
            protocol::append_message(wire_, event{id, event::credit, static_cast<std::uint64_t>(size)});
        } else if (errno != EAGAIN) {
            fail(id, one);
        }
    }
    if (one.pending.empty() && one.host_ended) {
        ::shutdown(one.socket.get(), SHUT_WR);
    }
}

void tunnel::fail(std::uint64_t id, connection& one) {
    one.socket.close();
    one.pending.clear();
    one.read_all = true;
    protocol::append_message(wire_, event{id, event::abort});
}

void tunnel::forget_closed() {
    std::erase_if(connections_, [](const auto& entry) {
        return entry.second.host_closed && entry.second.read_all && entry.second.pending.empty();
    });
    if (connections_.size() > 2 * most_) {
        connections_.erase(
            std::ranges::find_if(connections_, [](const auto& entry) { return entry.second.answered(); }));
    }
}

bool tunnel::has_room() const {
    return std::cmp_less(
        std::ranges::count_if(connections_, [](const auto& entry) { return !entry.second.answered(); }), most_);
}

bool tunnel::handle(const protocol::frame& frame) {
    const bool is_data = frame.type == protocol::frame_type::tunnel_data;
    const auto data = is_data ? protocol::decode<protocol::tunnel_data>(frame.payload) : std::nullopt;
    const auto news = is_data ? std::nullopt : protocol::decode<event>(frame.payload);
    if (!data && !news) {
        return false;
    }
    const auto found = connections_.find(data ? data->connection : news->connection);
    if (found == connections_.end()) {
        return true;
    }
    auto& [id, one] = *found;
    if (data) {
        one.pending += one.socket ? data->bytes : "";
    } else if (news->kind == event::credit) {
        one.credit += news->number;
        return true;
    } else if (news->kind == event::abort) {
        reset(one.socket);
        connections_.erase(found);
        return true;
    } else {
        one.host_ended = true;
        one.host_closed = news->kind == event::close;
    }
    write(id, one);
    forget_closed();
    return true;
}

void tunnel::drop_all() {
    for (auto& [id, one] : connections_) {
        reset(one.socket);
    }
    connections_.clear();
    for (const auto& listener : listeners_) {
        while (auto waiting = listener ? accept_from(listener) : descriptor{}) {
            ++last_id_;
            reset(waiting);
        }
    }
}

} // namespace cofferdam::guest
