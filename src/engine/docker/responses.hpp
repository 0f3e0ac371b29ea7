#pragma once

// Parsers for the JSON that Docker and Podman answer with. Nothing here does any I/O.

#include <string>
#include <string_view>

namespace cofferdam {

/// The option of a bridge network that says whether its containers reach each other.
inline constexpr std::string_view peers_option = "com.docker.network.bridge.enable_icc";

/// A Docker bridge network.
struct docker_network {
    std::string id;
    std::string gateway; ///< The host's address on the network, or an empty string if it has none.
    bool internal = false;
    bool connects_peers = true;
};

/// Reads the answer of `docker network inspect`. Throws `errc::invalid_request` unless the network is a bridge that the
/// user has created.
docker_network parse_docker_network(std::string_view network_json);

/// Returns the warning for a network that has no `gateway`.
std::string no_gateway_warning(const std::string& network);

/// Returns the API version to use, given the answer to `GET /version`. Throws if the engine is too old.
std::string negotiate_version(std::string_view version_json);

} // namespace cofferdam
