#pragma once

#include "service/grant.hpp"
#include "service/transport/socket_stream.hpp"

#include <boost/beast/http/message.hpp>
#include <boost/beast/http/string_body.hpp>

namespace cofferdam::service {

namespace http = boost::beast::http;
using http_request = http::request<http::string_body>;

/// How long a client may stay silent in the middle of a request, or read nothing of an answer.
inline constexpr std::chrono::seconds stall_timeout{60};
/// How long a client may take for a handshake, or for the header of a request.
inline constexpr std::chrono::seconds header_timeout{10};

/// One client's connection, in any protocol.
struct connection {
    explicit connection(asio::ip::tcp::socket accepted) : stream(std::move(accepted)) {}

    /// Has its work cancelled. The client is told why if it reads soon.
    void end(std::string_view reason) {
        if (end_reason.empty()) {
            end_reason = reason;
            closing.emplace(stream.get_executor(), after(std::chrono::seconds{5}), [this] { stream.close(); });
            changes.notify();
        }
    }

    socket_stream stream;
    std::shared_ptr<grant> key; ///< Of the request in progress.
    /// Since when it has had no request with a key in progress.
    clock::time_point idle_since = clock::now();
    std::string_view end_reason;
    std::optional<watchdog> closing;
    notifier changes; ///< Notified by `end`, and when the service begins to drain.
};

} // namespace cofferdam::service
