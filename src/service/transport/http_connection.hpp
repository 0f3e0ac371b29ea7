#pragma once

#include "service/state.hpp"
#include "service/transport/peers.hpp"

namespace cofferdam::service {

/// What the connections of one listener share.
struct http_context {
    state& shared;
    const peers& replicas;
    asio::ssl::context* tls; ///< Null without TLS.
    turn_queue strangers;    ///< For the requests that have no key.
};

/// Serves a client's requests until the connection ends, which it may do by an exception.
awaitable<void> serve_http_client(http_context& context, connection& link);

} // namespace cofferdam::service
