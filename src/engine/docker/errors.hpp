#pragma once

// The API reports a cause by its HTTP status, and the clients only as text. This is the one place that interprets
// either.

#include "engine/engine.hpp"
#include "engine/limits.hpp"

namespace cofferdam {

/// The errors of Docker and Podman that the library reacts to.
enum class docker_error {
    image_missing,
    image_name_invalid,
    image_in_use,
    container_missing,
    removal_in_progress,
    mount_source_missing,
    network_exists,
    network_missing,
    cannot_connect,
    socket_forbidden,
    id_mapper_missing,
    other,
};

/// Returns the cause that an error message of the client or the API names.
docker_error classify_docker_error(std::string_view message);

/// Returns the cause of a failed request about one object. `if_missing` and `if_conflict` are what the API's statuses
/// 404 and 409 mean for that request. The message decides only where there is no such status.
docker_error classify_docker_error(const std::exception& thrown, docker_error if_missing,
                                   docker_error if_conflict = docker_error::other);

/// Returns the warnings that a run should carry, among the lines that the engine gave when it created the container.
std::vector<run_warning> find_creation_warnings(std::string_view lines);

/// Returns the limit whose cgroup controller the runtime has found missing, or null.
const cgroup_limit* find_limit_without_controller(std::string_view message);

/// Returns why a container made from `spec` did not start, given the engine's message.
start_fault classify_docker_start_error(const container_spec& spec, std::string_view message);

} // namespace cofferdam
