#pragma once

// HTTP on a Unix socket, for the engines that have an API. Each request has a connection of its own.
//
// Every function here throws `std::system_error` if the socket fails. At its deadline it closes the socket, and throws
// `no_answer_in_time`. `peer` names the other end in those errors.

#include "base/async.hpp"

#include <boost/asio/local/stream_protocol.hpp>

#include <optional>
#include <string>

namespace cofferdam {

using unix_socket = asio::local::stream_protocol::socket;

/// One request to an engine's API.
struct http_call {
    http_call(std::string verb, std::string path, std::string content = {})
        : method(std::move(verb)), target(std::move(path)), body(std::move(content)) {}

    std::string method;
    std::string target;
    std::string body;
    std::string content_type = "application/json";
    bool upgrade = false; ///< Whether to turn the connection into a raw stream.
};

/// Opens `socket`, and connects it to the one at `path`.
awaitable<void> connect_unix_socket(unix_socket& socket, std::string path, std::string peer,
                                    clock::time_point deadline);

/// A request and its answer, on a connected socket that outlives this object.
class http_exchange {
public:
    http_exchange(unix_socket& socket, std::string peer);
    http_exchange(const http_exchange&) = delete;
    http_exchange& operator=(const http_exchange&) = delete;
    ~http_exchange();

    /// Sends the request, reads the answer's headers, and returns its status. Call it once, before the others.
    awaitable<unsigned> send(http_call call, clock::time_point deadline);

    /// Returns the rest of the answer's body.
    awaitable<std::string> read_body(clock::time_point deadline);

    /// Returns the next line of a body that arrives bit by bit, or nothing at its end.
    awaitable<std::optional<std::string>> read_line(clock::time_point deadline);

    /// Returns the bytes that came with the headers of an upgrade.
    [[nodiscard]] std::string surplus() const;

private:
    struct reader;

    unix_socket& socket_;
    std::string peer_;
    std::unique_ptr<reader> reader_;
};

/// Closes a socket at a deadline, and turns the error of an operation on that socket into an exception.
class socket_deadline {
public:
    socket_deadline(unix_socket& socket, clock::time_point deadline);

    void throw_if_failed(error_code error, const std::string& peer) const;

private:
    clock::time_point deadline_;
    watchdog timeout_;
};

} // namespace cofferdam
