#include "engine/docker/http_client.hpp"

#include "base/json.hpp"
#include "base/text.hpp"

namespace cofferdam {

awaitable<std::string> call_docker(unix_socket& socket, std::string socket_path, http_call call,
                                   clock::time_point deadline) {
    const bool upgrade = call.upgrade;
    const auto peer = "the socket " + quote(socket_path);
    co_await connect_unix_socket(socket, socket_path, peer, deadline);
    http_exchange exchange{socket, peer};
    const auto status = co_await exchange.send(std::move(call), deadline);
    auto body = co_await exchange.read_body(deadline);
    if (status >= 400) {
        const auto message = text_of(member(parse_json(body), "message"));
        throw docker_api_error{status, one_line(message.empty() ? body : message)};
    }
    co_return upgrade ? exchange.surplus() : std::move(body);
}

} // namespace cofferdam
