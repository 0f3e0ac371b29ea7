#include "engine/docker/probe_errors.hpp"

#include "base/text.hpp"
#include "engine/docker/errors.hpp"
#include "engine/docker/http_client.hpp"
#include "posix/descriptor.hpp"

#include <sys/socket.h>
#include <sys/un.h>

namespace cofferdam {
namespace {

/// No client gives up connecting sooner than this, so an earlier failure is a refusal.
constexpr std::chrono::seconds shortest_connect_timeout{9};

/// Returns whether `message` names a Unix socket on which something may be listening.
bool names_live_socket(std::string_view message) {
    constexpr std::string_view scheme = " at unix://";
    const auto start = message.find(scheme);
    if (start == std::string_view::npos) {
        return false;
    }
    const auto rest = message.substr(start + scheme.size());
    sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
    rest.substr(0, rest.find(". Is the ")).copy(address.sun_path, sizeof address.sun_path - 1);
    const descriptor socket{::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
    return ::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 ||
           (errno != ENOENT && errno != ENOTDIR && errno != ECONNREFUSED);
}

probe_fault docker_probe_fault(const std::exception& thrown, std::chrono::milliseconds elapsed) {
    // An engine that answers with an error may be quoting a failed connection of its own, as to a plugin.
    if (dynamic_cast<const docker_api_error*>(&thrown) != nullptr || contains(thrown.what(), "response from daemon")) {
        return probe_fault::other;
    }
    switch (classify_docker_error(thrown.what())) {
    case docker_error::socket_forbidden:
        return probe_fault::forbidden;
    case docker_error::cannot_connect:
        // Docker's client says the same of an engine that is absent and of one that is too busy to accept.
        return elapsed >= shortest_connect_timeout || names_live_socket(thrown.what()) ? probe_fault::slow
                                                                                       : probe_fault::absent;
    default:
        return fault_of(thrown);
    }
}

const char* docker_probe_remedy(probe_fault fault, std::string_view message) {
    if (fault == probe_fault::absent) {
        return "Install Docker, and start it with 'sudo systemctl start docker'; or point DOCKER_HOST at an engine; "
               "or use Podman, with '--docker podman'.";
    }
    if (fault == probe_fault::forbidden) {
        return "Join the engine's group with 'sudo usermod -aG docker $USER', and log in again. Its members can become "
               "root; rootless Podman, with '--docker podman', needs no group.";
    }
    if (classify_docker_error(message) == docker_error::id_mapper_missing) {
        return "A rootless engine needs newuidmap. Install it with 'sudo apt-get install uidmap'.";
    }
    return "See what 'docker info' or 'podman info' says, and where DOCKER_HOST points.";
}

} // namespace

probe_failure explain_docker_probe(const std::exception& thrown, std::chrono::milliseconds elapsed,
                                   std::chrono::milliseconds timeout) {
    const auto fault = docker_probe_fault(thrown, elapsed);
    if (fault == probe_fault::slow) {
        return {fault, describe_slow_probe(thrown, std::min(elapsed, timeout))};
    }
    return {fault, std::string{"no usable Docker engine: "} + thrown.what() + " (" +
                       docker_probe_remedy(fault, thrown.what()) + ')'};
}

} // namespace cofferdam
