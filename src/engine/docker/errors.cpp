#include "engine/docker/errors.hpp"

#include "base/text.hpp"
#include "engine/direct_channel.hpp"
#include "engine/docker/http_client.hpp"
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
    {"no such image", docker_error::image_missing}, // Podman. Docker says it of a name that is not valid.
    {"conflict: unable to", docker_error::image_in_use},
    {"image is in use", docker_error::image_in_use}, // Podman
    {"No such container", docker_error::container_missing},
    {"no such container", docker_error::container_missing}, // Podman
    {"already in progress", docker_error::removal_in_progress},
    {"bind source path does not exist", docker_error::mount_source_missing},
    {"statfs ", docker_error::mount_source_missing}, // Podman
    {"No such network", docker_error::network_missing},
    {"permission denied while trying to connect", docker_error::socket_forbidden},
    {"connect: permission denied", docker_error::socket_forbidden},
    {"Cannot connect to the Docker daemon", docker_error::cannot_connect},
    {"connect: no such file or directory", docker_error::cannot_connect}, // Docker 29, and Podman
    {"connect: connection refused", docker_error::cannot_connect},
    {"\"newuidmap\": executable file not found", docker_error::id_mapper_missing},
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

docker_error classify_docker_error(const std::exception& thrown, docker_error if_missing, docker_error if_conflict) {
    const auto* answer = dynamic_cast<const docker_api_error*>(&thrown);
    if (answer != nullptr && (answer->status == 404 || answer->status == 409)) {
        return answer->status == 404 ? if_missing : if_conflict;
    }
    return classify_docker_error(thrown.what());
}

std::vector<run_warning> find_creation_warnings(std::string_view lines) {
    // Docker expects "the detected host platform", and Podman "the expected platform".
    const auto found = lines.find(" platform (");
    if (found == std::string_view::npos || !contains(lines, ") does not match the ")) {
        return {};
    }
    const auto rest = lines.substr(found);
    return {other_platform_warning(one_line(rest.substr(0, rest.find('\n'))))};
}

const cgroup_limit* find_limit_without_controller(std::string_view message) {
    for (const auto* limit : {&memory_limit, &cpu_limit, &pids_limit}) {
        if (contains(message, "controller `" + std::string{limit->controller} + "` is not available")) {
            return limit;
        }
    }
    return nullptr;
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
