#pragma once

#include "engine/engine.hpp"

#include <cofferdam/request.hpp>

namespace cofferdam {

/// Says which containers may serve a run. Runs with different keys never share a container.
struct pool_key {
    std::shared_ptr<cofferdam::engine> engine; ///< Owned here too, since starts and removals may outlive the runner.
    container_spec spec;

    // The isolation mode sets the rest. A container that serves one run needs no more than its spec.
    bool reusable = false; ///< After a run, the container is reset and serves another.
    std::string tenant;
    request::networking network;

    auto operator<=>(const pool_key&) const = default;
};

} // namespace cofferdam
