#include "engine/docker/errors.hpp"

#include "base/text.hpp"
#include "engine/direct_channel.hpp"
#include "engine/guest_files.hpp"

#include <array>

namespace cofferdam {
namespace {

/// The first phrase that a message contains decides, so the least specific ones come last.
constexpr auto docker_error_phrases = std::to_array<std::pair<std::string_view, docker_error>>({
    {"No such image", docker_error::image_missing},
    {"Unable to find image", docker_error::image_missing},
    {"image not known", docker_error::image_missing}, // Podman
    {"invalid reference format", docker_error::image_name_invalid},
    {"repository name must be lowercase", docker_error::image_name_invalid},
    {"conflict: unable to", docker_error::image_in_use},
    {"image is in use", docker_error::image_in_use}, // Podman
    {"No such container", docker_error::container_missing},
    {"already in progress", docker_error::removal_in_progress},
    {"bind source path does not exist", docker_error::mount_source_missing},
    {"statfs ", docker_error::mount_source_missing}, // Podman
    {"No such network", docker_error::network_missing},
    {"already exists", docker_error::network_exists},
    {"not found", docker_error::network_missing},
});

} // namespace

docker_error classify_docker_error(std::string_view message) {
    for (const auto& [phrase, error] : docker_error_phrases) {
        if (contains(message, phrase)) {
            return error;
        }
    }
    return docker_error::other;
}

start_fault classify_docker_start_error(const container_spec& spec, std::string_view message) {
    const auto error = classify_docker_error(message);
    // This comes first, because the image's name may contain any of the paths below.
    if (error == docker_error::image_missing) {
        return start_fault::other;
    }
    // Each runtime words a failed mount differently, but all name the path. gVisor sees the socket and cannot mount it.
    if (!spec.channel_socket.empty() &&
        (contains(message, channel_listener::path_prefix) || contains(message, channel_mount))) {
        return start_fault::channel_not_mountable;
    }
    if (error == docker_error::mount_source_missing && spec.workspace && !spec.workspace_copied &&
        contains(message, printable(spec.workspace->path))) {
        return start_fault::workspace_not_found;
    }
    if (contains(message, guest_folder) || contains(message, guest_volume())) {
        return start_fault::guest_missing;
    }
    return start_fault::other;
}

} // namespace cofferdam
