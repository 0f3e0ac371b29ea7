#pragma once

// Parsers for the JSON that Docker and Podman answer with. Nothing here does any I/O.

#include <cofferdam/engine_info.hpp>

#include <string>
#include <string_view>

namespace cofferdam {

/// Returns whether `info_json` is the answer of `podman info`, and not that of `docker info`.
bool is_podman_info(std::string_view info_json);

/// Reads the answer of `docker info` or `podman info`. Throws unless it describes an engine that the guest can run on.
engine_info parse_docker_info(std::string_view info_json);

/// A Docker bridge network.
struct docker_network {
    std::string id;
    std::string gateway; ///< The host's address on the network.
    bool internal = false;
};

/// Reads the answer of `docker network inspect`. Throws `errc::invalid_request` unless the network is a bridge that the
/// user has created.
docker_network parse_docker_network(std::string_view network_json);

/// Returns the API version to use, given the answer to `GET /version`. Throws if the engine is too old.
std::string negotiate_version(std::string_view version_json);

} // namespace cofferdam
