#pragma once

#include "network/byte_stream.hpp"
#include "protocol/tunnel.hpp"

namespace cofferdam {
class guest_connection;
} // namespace cofferdam

namespace cofferdam::network {

/// The host's end of a TCP connection that a command has made to the guest, carried in tunnel frames.
class connection final : public byte_stream {
public:
    connection(std::shared_ptr<guest_connection> guest, std::uint64_t id) : guest_(std::move(guest)), id_(id) {}

    awaitable<std::string> read() override;
    awaitable<void> write(std::string_view bytes) override;
    void end() override { send_event(protocol::tunnel_event::end); }

    /// Sends the connection's final event, which is `close` or `abort`, and detaches.
    void finish(protocol::tunnel_event::kinds final_event);
    /// Aborts the connection, and sends the guest nothing more about it.
    void detach();
    /// Makes all pending and later reads and writes throw.
    void abort();
    [[nodiscard]] bool aborted() const { return aborted_; }
    /// Returns whether the command has closed its sending side.
    [[nodiscard]] bool half_closed() const { return half_closed_; }

    /// Waits until the connection is aborted or finished, or until it is half closed and has been idle for a while. The
    /// host sees nothing else of a client that has given up.
    awaitable<void> wait_until_abandoned();

    // These take what the guest has sent, and return false if it breaks the protocol.
    bool on_data(std::string_view bytes);
    bool on_event(const protocol::tunnel_event& received);

private:
    void send_event(protocol::tunnel_event::kinds kind, std::uint64_t number = 0);
    void throw_if_aborted() const;

    std::shared_ptr<guest_connection> guest_; ///< Null once the connection is detached.
    std::uint64_t id_;
    std::string inbox_;
    std::uint64_t credit_ = protocol::tunnel_window; ///< How many more bytes the guest will accept.
    bool half_closed_ = false;
    bool aborted_ = false;
    clock::time_point last_activity_ = clock::now();
    notifier changes_;
};

} // namespace cofferdam::network
