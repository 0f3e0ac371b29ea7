#pragma once

// What differs between installations of Docker and Podman, and what that means for a container. Nothing here does any
// I/O.

#include "engine/spec.hpp"

#include <cofferdam/engine_info.hpp>

namespace cofferdam {

/// Which engine answers, and by which interface.
enum class client_dialect {
    docker,
    podman,        ///< Podman's own client.
    podman_socket, ///< Podman's Docker-compatible API, reached directly or by Docker's client.
};

/// An installation of Docker or Podman.
struct docker_platform {
    engine_info info;
    client_dialect dialect = client_dialect::docker;
    bool apparmor = false;
    bool lacks_subordinate_ids = false; ///< Whether the engine is rootless, and has only root to give to a container.

    [[nodiscard]] bool is_podman() const { return dialect != client_dialect::docker; }

    /// Implements `engine::adapt`.
    void adapt(container_spec& spec) const;
};

/// Reads the answer of `docker info` or `podman info`. Throws unless it describes an engine that the guest can run on.
docker_platform parse_docker_info(std::string_view info_json);

} // namespace cofferdam
