#pragma once

#include "network/upstream.hpp"

#include <cofferdam/options.hpp>

namespace cofferdam::network {

/// What the connections of one run, or of one sandbox, share.
struct terms {
    routes ways;
    network_options limits;
    std::shared_ptr<trust> roots;
    std::function<bool(std::string_view)> is_good_token;
    /// Awaited before the command is told. It does not throw.
    std::function<awaitable<void>(std::string reason)> on_refusal;
};

/// Serves one request, or one CONNECT, and says the last word on `client`. It does not throw.
awaitable<void> serve(std::shared_ptr<const terms> given, std::shared_ptr<connection> client, protocol::service which);

} // namespace cofferdam::network
