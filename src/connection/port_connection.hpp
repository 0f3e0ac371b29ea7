#pragma once

#include "connection/guest_connection.hpp"
#include "protocol/tunnel.hpp"

#include <boost/asio/buffer.hpp>

namespace cofferdam {

/// The host's end of a TCP connection that the guest makes to a port of its sandbox, carried in tunnel frames. It never
/// waits: its callers wait on `changes`.
class port_connection {
public:
    /// Asks the guest for the connection.
    port_connection(std::shared_ptr<guest_connection> guest, std::uint64_t id, std::uint16_t port);

    [[nodiscard]] std::uint64_t id() const { return id_; }
    notifier& changes() { return changes_; }
    [[nodiscard]] bool is_connected() const { return connected_; }
    /// Why the connection has failed or was not made, if so.
    [[nodiscard]] error_code failure() const { return failure_; }

    /// Whether `read` has bytes, or else `read_error` an error.
    [[nodiscard]] bool can_read() const { return unread() > 0 || read_error(); }
    std::size_t read(std::span<const asio::mutable_buffer> buffers);
    [[nodiscard]] error_code read_error() const;

    /// Whether `write` takes bytes, or else `write_error` has an error. Nothing announces the end of `is_backed_up`.
    [[nodiscard]] bool can_write() const { return (credit_ > 0 && !is_backed_up()) || write_error(); }
    /// Whether the guest has granted credit, and does not read.
    [[nodiscard]] bool is_backed_up() const;
    std::size_t write(std::span<const asio::const_buffer> buffers);
    [[nodiscard]] error_code write_error() const;

    void shutdown_send();
    /// Tells the guest, and drops what has not been read.
    void close();
    /// Ends the connection, unless it has ended. What has arrived can still be read.
    void fail(error_code error);

    // These take what the guest has sent, and return false if it breaks the protocol.
    bool on_data(std::string_view bytes);
    bool on_event(const protocol::tunnel_event& received);

private:
    [[nodiscard]] std::size_t unread() const { return inbox_.size() - read_offset_; }
    void send_event(protocol::tunnel_event::kinds kind, std::uint64_t number = 0);
    void grant_credit(std::size_t consumed);

    std::shared_ptr<guest_connection> guest_;
    std::uint64_t id_;
    notifier changes_;
    bool connected_ = false;
    error_code failure_;

    std::string inbox_;
    std::size_t read_offset_ = 0;
    std::size_t window_ = protocol::tunnel_window;
    std::uint64_t consumed_ = 0;
    std::size_t uncredited_ = 0;
    bool read_ended_ = false;

    std::uint64_t credit_ = protocol::tunnel_window; ///< How many more bytes the guest will accept.
    bool write_ended_ = false;
};

} // namespace cofferdam
