#pragma once

// TCP connections to the guest's listeners, carried to the host. These frames belong to no command, and may come
// between any others. Each direction of a connection has a window of credit.
//
// The guest numbers connections. One counts against the limit until the host's `close` or `abort`, which is always the
// host's last word on it. When a command has the container to itself, its `finished` ends them all.

#include "protocol/codec.hpp"

namespace cofferdam::protocol {

enum class service : std::uint8_t { api, proxy };

/// An address of its own on the loopback, and ports above those that the kernel hands out, so that no server of the
/// command's is in the way.
inline constexpr std::string_view tunnel_address = "127.0.67.1";
constexpr std::uint16_t port_of(service which) {
    return which == service::api ? 61080 : 61081;
}

inline constexpr std::size_t tunnel_window = 128UL << 10U;

struct tunnel_event {
    static constexpr auto type = frame_type::tunnel_event;
    enum kinds : std::uint8_t {
        open,   ///< From the guest; `number` is the service.
        credit, ///< For `number` more bytes.
        end,    ///< The sender has no more data.
        close,  ///< From the host: deliver what was sent, and drop what comes.
        abort,
    };
    std::uint64_t connection = 0;
    std::uint8_t kind = open;
    std::uint64_t number = 0;
    auto fields() { return std::tie(connection, kind, number); }
};

struct tunnel_data {
    static constexpr auto type = frame_type::tunnel_data;
    /// So that it fits one frame.
    static constexpr std::size_t most = max_payload - 16;
    std::uint64_t connection = 0;
    std::string bytes;
    auto fields() { return std::tie(connection, bytes); }
};

inline bool is_of_tunnel(const frame& one) {
    return one.type == frame_type::tunnel_event || one.type == frame_type::tunnel_data;
}

} // namespace cofferdam::protocol
