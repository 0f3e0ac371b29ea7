#pragma once

// Docker and Podman report most causes only as text. This is the one place that interprets that text.

#include "engine/engine.hpp"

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
    other,
};

/// Returns the cause that an error message of the client or the API names.
docker_error classify_docker_error(std::string_view message);

/// Returns why a container made from `spec` did not start, given the engine's message.
start_fault classify_docker_start_error(const container_spec& spec, std::string_view message);

} // namespace cofferdam
