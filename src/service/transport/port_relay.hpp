#pragma once

#include "service/transport/connection.hpp"

namespace cofferdam::service {

/// Carries a connection to a sandbox's port on a WebSocket. Binary messages are its bytes, and an empty one ends its
/// direction. Only if both have ended does the WebSocket close normally.
awaitable<void> relay_port(connection& link, const http_request& upgrade, port_stream server);

} // namespace cofferdam::service
