#pragma once

// TCP connections on the container's loopback, carried to the host. These frames belong to no command, and may come
// between any others. Each direction of a connection has a window of credit.
//
// Commands connect to the guest's listeners, and the guest numbers those connections. In a sandbox the host can also
// have the guest connect to a port, and numbers those connections from `first_port_connection` on.
//
// A connection counts against the limit until the host sends `close` or `abort`, which is always the host's last frame
// for it. When a command has the container to itself, its `finished` ends them all.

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

inline constexpr std::uint64_t first_port_connection = 1ULL << 63U;

/// Bytes of one direction of a connection that may be in flight before the receiver grants more.
inline constexpr std::size_t tunnel_window = 128UL << 10U;
/// A receiver widens its window to this for a connection whose reader has kept up with that much.
inline constexpr std::size_t wide_tunnel_window = 1UL << 20U;

/// The most bytes that the host queues for a guest that grants credit but does not read.
inline constexpr std::size_t max_queued_for_guest = 16UL << 20U;

/// A change in the state of a connection.
struct tunnel_event {
    static constexpr auto type = frame_type::tunnel_event;
    enum kinds : std::uint8_t {
        open,    ///< From the guest; `number` is the service. For a port, it says that the connection is made.
        credit,  ///< The peer may send `number` more bytes.
        end,     ///< The sender has no more data.
        close,   ///< From the host: deliver what was sent, and discard the rest. From the guest: a port reads no more.
        abort,   ///< From the guest, `number` is an errno.
        connect, ///< From the host; `number` is the port.
    };
    std::uint64_t connection = 0;
    std::uint8_t kind = open;
    std::uint64_t number = 0;
    auto fields() { return std::tie(connection, kind, number); }
};

/// Bytes of a connection. The payload is the connection's number, and then the bytes, which are never copied here.
struct tunnel_data {
    /// The largest size of `bytes` with which the message fits one frame.
    static constexpr std::size_t max_bytes = max_payload - sizeof(std::uint64_t);

    static std::optional<tunnel_data> decode(std::string_view payload) {
        tunnel_data data;
        const bool has_number = take(payload, data.connection);
        data.bytes = payload;
        return has_number ? std::optional{data} : std::nullopt;
    }

    /// Appends the start of a frame, which `size` bytes must follow.
    static void begin_frame(std::string& buffer, std::uint64_t connection, std::size_t size) {
        buffer.resize(buffer.size() + header_size);
        write_header(&buffer[buffer.size() - header_size], frame_type::tunnel_data, sizeof connection + size);
        put(buffer, connection);
    }

    void append_to(std::string& buffer) const {
        begin_frame(buffer, connection, bytes.size());
        buffer += bytes;
    }

    std::uint64_t connection = 0;
    std::string_view bytes;
};

inline bool is_tunnel_frame(const frame& received) {
    return received.type == frame_type::tunnel_event || received.type == frame_type::tunnel_data;
}

/// Whether the frame is the tunnel's, and for a connection to a port.
inline bool is_port_frame(frame received) {
    std::uint64_t connection = 0;
    return is_tunnel_frame(received) && take(received.payload, connection) && connection >= first_port_connection;
}

} // namespace cofferdam::protocol
