// The routes that take a WebSocket.

#include "service/transport/upgrades.hpp"

#include "base/with_error.hpp"
#include "service/routes.hpp"
#include "service/transport/port_relay.hpp"
#include "service/transport/rpc_connection.hpp"

#include <charconv>

namespace cofferdam::service {
namespace {

/// A sandbox's port, as the path /v1/sandboxes/ID/ports/PORT names it.
struct port_address {
    std::string sandbox;
    std::uint16_t port;
};

std::optional<port_address> parse_port_path(std::string_view path) {
    constexpr std::string_view prefix = "/v1/sandboxes/";
    constexpr std::string_view middle = "/ports/";
    const auto split = path.find(middle, prefix.size());
    if (!path.starts_with(prefix) || split == std::string_view::npos) {
        return std::nullopt;
    }
    const auto digits = path.substr(split + middle.size());
    std::uint16_t port = 0;
    const auto* end = std::from_chars(digits.data(), digits.data() + digits.size(), port).ptr;
    if (port == 0 || end != digits.data() + digits.size()) {
        throw http_error{400, "invalid_request", "the port must be a number from 1 to 65535"};
    }
    return port_address{std::string{path.substr(prefix.size(), split - prefix.size())}, port};
}

http_error no_such_sandbox() {
    return {404, "sandbox_closed", "the tenant has no open sandbox with this id"};
}

awaitable<void> pass_to_replica(const peers& replicas, connection& link, std::string tag, const http_request& upgrade) {
    std::unique_ptr<socket_stream> replica;
    try {
        if (upgrade[relayed_header].empty()) {
            replica = co_await replicas.connect_to(std::move(tag));
        }
    } catch (const failure& thrown) {
        throw http_error{503, "peer_unavailable", thrown.what()};
    }
    if (!replica) {
        throw no_such_sandbox();
    }
    co_await relay_to_replica(link, upgrade, *replica);
}

awaitable<void> serve_port(state& shared, connection& link, const port_address& address, const http_request& upgrade) {
    auto* open = shared.sandboxes.find_to_use(address.sandbox, *link.key);
    if (open == nullptr) {
        throw no_such_sandbox();
    }
    auto [error, server] = co_await open->box.async_connect(address.port, with_error);
    if (error) {
        throw http_error{502, "connect_failed", server.error().empty() ? error.message() : server.error()};
    }
    co_await relay_port(link, upgrade, std::move(server));
}

} // namespace

awaitable<void> serve_upgrade(http_context& context, connection& link, const exchange& call, const http_request& asked,
                              bool is_upgrade) {
    const auto port = parse_port_path(call.target.path);
    if (!port && call.target.path != "/v1/rpc") {
        throw http_error{404, "not_found", "there is no such route; /openapi.json lists them"};
    }
    if (!is_upgrade) {
        throw http_error{426, "invalid_request", "this route takes a WebSocket"};
    }
    const std::string id{port ? port->sandbox : call.target.parameter("sandbox")};
    if (context.shared.sandboxes.is_elsewhere(id)) {
        std::string tag{sandbox_registry::replica_of(id)};
        co_await pass_to_replica(context.replicas, link, std::move(tag), asked);
    } else if (port) {
        co_await serve_port(context.shared, link, *port, asked);
    } else {
        co_await serve_rpc_client(context.shared, link, asked, call.key);
    }
}

} // namespace cofferdam::service
