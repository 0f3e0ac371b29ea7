#pragma once

// TCP connections to the guest's listeners, carried to the host. These frames belong to no command, and may come
// between any others. Each direction of a connection has a window of credit.
//
// The guest numbers connections. A connection counts against the limit until the host sends `close` or `abort`, which
// is always the host's last frame for it. When a command has the container to itself, its `finished` ends them all.

#include "protocol/codec.hpp"

namespace cofferdam::protocol {

/// What a listener of the guest leads to.
enum class service : std::uint8_t { api, proxy };

/// The listeners have a loopback address of their own, and ports above the kernel's ephemeral range, so that they do
/// not collide with a command's servers.
inline constexpr std::string_view tunnel_address = "127.0.67.1";
constexpr std::uint16_t port_of(service which) {
    return which == service::api ? 61080 : 61081;
}

/// Bytes of one direction of a connection that may be in flight before the receiver grants more.
inline constexpr std::size_t tunnel_window = 128UL << 10U;
/// The guest widens its window to this for a connection whose command has kept up with that much.
inline constexpr std::size_t wide_tunnel_window = 1UL << 20U;

/// A change in the state of a connection.
struct tunnel_event {
    static constexpr auto type = frame_type::tunnel_event;
    enum kinds : std::uint8_t {
        open,   ///< From the guest; `number` is the service.
        credit, ///< The peer may send `number` more bytes.
        end,    ///< The sender has no more data.
        close,  ///< From the host: deliver what was sent, and discard what the command still sends.
        abort,
    };
    std::uint64_t connection = 0;
    std::uint8_t kind = open;
    std::uint64_t number = 0;
    auto fields() { return std::tie(connection, kind, number); }
};

/// Bytes of a connection.
struct tunnel_data {
    static constexpr auto type = frame_type::tunnel_data;
    /// The largest size of `bytes` with which the message fits one frame.
    static constexpr std::size_t max_bytes = max_payload - 16;
    std::uint64_t connection = 0;
    std::string bytes;
    auto fields() { return std::tie(connection, bytes); }
};

inline bool is_tunnel_frame(const frame& received) {
    return received.type == frame_type::tunnel_event || received.type == frame_type::tunnel_data;
}

} // namespace cofferdam::protocol
