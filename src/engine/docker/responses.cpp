#include "engine/docker/responses.hpp"

#include "base/failure.hpp"
#include "base/json.hpp"
#include "base/text.hpp"

#include <algorithm>
#include <charconv>

namespace cofferdam {
namespace {

/// Returns the 41 of "1.41", or 0 for a version of another form.
int api_minor_version(std::string_view version) {
    int minor = 0;
    if (version.starts_with("1.")) {
        std::from_chars(version.data() + 2, version.data() + version.size(), minor);
    }
    return minor;
}

} // namespace

docker_network parse_docker_network(std::string_view network_json) {
    const auto answer = parse_json(network_json);
    const auto name = text_of(member(answer, "Name"));
    if (member(answer, "Driver") != "bridge" || name == "bridge") {
        throw failure{errc::invalid_request, "the network " + quote(name) +
                                                 " is not a bridge network of your own; "
                                                 "'cofferdam network create' makes one"};
    }
    const bool internal = member(answer, "Internal") == true;
    // "host-gateway" is the host's address on the default bridge, to which an internal network has no route.
    docker_network network{text_of(member(answer, "Id")), internal ? "" : "host-gateway", internal};
    network.connects_peers = member(member(answer, "Options"), peers_option) != "false";
    for (const auto& range : items(member(member(answer, "IPAM"), "Config"))) {
        if (const auto gateway = text_of(member(range, "Gateway")); contains(gateway, ".")) {
            network.gateway = gateway.substr(0, gateway.find('/'));
        }
    }
    return network;
}

std::string no_gateway_warning(const std::string& network) {
    return "the internal network " + quote(network) +
           " reports no gateway, so host.docker.internal is not defined on it; to reach the host, create the network "
           "with --gateway, and not in the isolated mode";
}

std::string negotiate_version(std::string_view version_json) {
    constexpr int oldest_usable = 41; // Docker 20.10, the first with cgroup namespaces.
    constexpr int preferred = 44;
    const auto answer = parse_json(version_json);
    const auto newest = text_of(member(answer, "ApiVersion"));
    if (api_minor_version(newest) < oldest_usable) {
        throw std::runtime_error{"it speaks API version " + quote(newest) + ", and 1.41 (Docker 20.10) is needed"};
    }
    const int oldest_supported = api_minor_version(text_of(member(answer, "MinAPIVersion")));
    return "1." + std::to_string(std::max(oldest_supported, std::min(preferred, api_minor_version(newest))));
}

} // namespace cofferdam
