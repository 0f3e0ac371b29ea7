#pragma once

#include "service/transport/http_connection.hpp"

namespace cofferdam::service {

/// Serves a request that has a key and no `route`, until its WebSocket ends. Throws `http_error` or `serve::forbidden`
/// if it does not get that far.
awaitable<void> serve_upgrade(http_context& context, connection& link, const exchange& call, const http_request& asked,
                              bool is_upgrade);

} // namespace cofferdam::service
