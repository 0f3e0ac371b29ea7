#pragma once

#include "engine/http_exchange.hpp"

#include <string>

namespace cofferdam {

/// An answer with a status of 400 or above. Its message is the engine's.
class docker_api_error : public std::runtime_error {
public:
    docker_api_error(unsigned http_status, const std::string& message)
        : std::runtime_error(message), status(http_status) {}

    unsigned status;
};

/// Connects `socket` and makes one call. Returns the response's body, or after an upgrade the bytes that came with the
/// headers.
///
/// Throws `std::system_error` if the socket fails, `no_answer_in_time` at the deadline, and `docker_api_error`.
awaitable<std::string> call_docker(unix_socket& socket, std::string socket_path, http_call call,
                                   clock::time_point deadline);

} // namespace cofferdam
