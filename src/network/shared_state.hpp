#pragma once

#include "network/upstream.hpp"

namespace cofferdam::network {

/// What all tunnels of one runner share.
struct shared_state {
    std::shared_ptr<tls_roots> roots = make_tls_roots();
    /// A test may replace this before it makes a tunnel.
    lookup_function look_up = system_lookup;
};

} // namespace cofferdam::network
