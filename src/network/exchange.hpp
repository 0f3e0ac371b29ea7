#pragma once

#include "network/connection.hpp"
#include "network/upstream.hpp"

#include <cofferdam/options.hpp>

namespace cofferdam::network {

/// What the connections of one tunnel need in order to serve requests.
struct exchange_context {
    routes router;
    network_options limits;
    resolver name_resolver;
    std::shared_ptr<tls_roots> roots;
    token_check is_valid_token;
    /// Awaited before the command is told of a refusal. It must not throw.
    std::function<awaitable<void>(std::string reason)> on_refusal;
};

/// Serves one request or one CONNECT, and then finishes `client`. An error becomes a refusal or a reset for the client.
awaitable<void> serve(std::shared_ptr<const exchange_context> context, std::shared_ptr<connection> client,
                      protocol::service service);

} // namespace cofferdam::network
