#pragma once

#include "service/state.hpp"
#include "service/transport/connection.hpp"

namespace cofferdam::service {

/// Serves the protocol of `serve` on a WebSocket, and ends the client's work when that closes.
awaitable<void> serve_rpc_client(state& shared, connection& link, const http_request& upgrade, std::string secret);

} // namespace cofferdam::service
