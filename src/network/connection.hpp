#pragma once

#include "connection/guest_connection.hpp"
#include "protocol/tunnel.hpp"

namespace cofferdam::network {

/// Either side of a connection has gone, or has broken HTTP in a way that no answer can follow.
struct disconnected {};

/// One side of what is relayed. One read and one write may be pending. They throw `disconnected`.
class byte_stream {
public:
    virtual ~byte_stream() = default;

    /// Empty at the end.
    virtual awaitable<std::string> read() = 0;
    virtual awaitable<void> write(std::string_view bytes) = 0;
    /// Nothing more will be written.
    virtual void end() = 0;
};

/// A command's connection to the guest, as the host has it.
class connection final : public byte_stream {
public:
    connection(executor strand, std::shared_ptr<guest_connection> link, std::uint64_t id)
        : strand_(std::move(strand)), link_(std::move(link)), id_(id) {}

    awaitable<std::string> read() override;
    awaitable<void> write(std::string_view bytes) override;
    void end() override { send(protocol::tunnel_event::end); }

    /// The last word, which is `close` or `abort`.
    void finish(protocol::tunnel_event::kinds how);
    /// The run is over, and the link is no longer to be used.
    void cut();
    /// Ends all reading and writing.
    void abort();
    [[nodiscard]] bool aborted() const { return aborted_; }
    /// The command has closed its side.
    [[nodiscard]] bool ended() const { return ended_; }

    /// Returns once it is aborted or finished; or once the command has closed its side, and nothing has been written
    /// for a while. That is all that is seen of a client that has given up.
    awaitable<void> await_silence();

    // From the guest. False if it has broken the protocol.
    bool on_data(std::string_view bytes);
    bool on_event(const protocol::tunnel_event& news);

private:
    void send(protocol::tunnel_event::kinds kind, std::uint64_t number = 0);
    awaitable<void> wait(clock::time_point deadline = clock::time_point::max());
    void throw_if_aborted() const;

    executor strand_;
    std::shared_ptr<guest_connection> link_; ///< Null after the last word.
    std::uint64_t id_;
    std::string inbox_;
    std::uint64_t credit_ = protocol::tunnel_window;
    bool ended_ = false;
    bool aborted_ = false;
    clock::time_point last_use_ = clock::now();
    watchers watchers_;
};

} // namespace cofferdam::network
