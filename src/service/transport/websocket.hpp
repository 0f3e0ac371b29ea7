#pragma once

#include "service/transport/connection.hpp"

namespace cofferdam::service {

/// The server's side of a WebSocket, which drops a client that has gone silent or reads nothing.
///
/// One read and one write may be pending at a time. Its operations throw `boost::system::system_error`.
/// Lifetimes: call `finish` before it or its stream is destroyed.
class websocket {
public:
    enum class kind { text, binary };
    enum class close_code : std::uint16_t { normal = 1000, going_away = 1001, failure = 1011 };

    /// A part of a message.
    struct piece {
        std::span<char> bytes; ///< Valid until the next read.
        kind type;
        bool ends_message;
    };

    explicit websocket(socket_stream& stream);
    websocket(const websocket&) = delete;
    websocket& operator=(const websocket&) = delete;
    ~websocket();

    static bool is_asked_for(const http_request& upgrade);

    awaitable<void> accept(const http_request& upgrade);
    awaitable<piece> read();
    /// Writes one whole message.
    awaitable<void> write(std::string_view bytes, kind type);
    /// Tells the client why, if it is still there, and closes the stream. It never throws.
    awaitable<void> finish(close_code code, std::string_view reason);

private:
    struct protocol;

    awaitable<void> keep_alive();

    socket_stream& stream_;
    std::unique_ptr<protocol> protocol_;
    std::vector<char> buffer_;
    bool expects_much_ = false;
    clock::time_point silent_since_ = never; ///< It is set only while a read is pending.
    bool is_finished_ = false;
    notifier changes_;
    background_task pings_;
};

} // namespace cofferdam::service
