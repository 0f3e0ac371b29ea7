#pragma once

// How a snapshot is marked and configured on Docker and Podman. Nothing here does any I/O.
//
// A commit gives the new image the configuration of the container, which has the guest as its entry point. The engine
// takes other values, but fills in each empty one from the container, and removes no label or variable. So an empty
// value is replaced by one that means the same, and the container's own labels are emptied.

#include "engine/docker/translation.hpp"
#include "engine/image_store.hpp"

namespace cofferdam {

inline constexpr std::string_view snapshot_label = "cofferdam.snapshot";                 ///< `snapshot_origin::name`.
inline constexpr std::string_view snapshot_created_label = "cofferdam.snapshot.created"; ///< Milliseconds since 1970.

/// Reads the answer of `docker image inspect` for one image.
stored_image parse_docker_image(std::string_view image_json);

/// Returns the owner of the image in that answer, if it was saved for a fork.
std::optional<container_identity> parse_fork_owner(std::string_view image_json);
/// Returns the id of the image that it was committed on, or an empty string.
std::string parse_parent_image(std::string_view image_json);
/// Returns an id that begins with "sha256:", which Podman leaves out.
std::string with_digest_algorithm(const std::string& id);

/// Describes a snapshot, or the image of a fork, that is about to be saved.
struct snapshot_plan {
    std::string container_name;
    std::string container_json; ///< The answer of `docker container inspect`.
    std::string base_json;      ///< The answer of `docker image inspect` for the container's image.
    snapshot_origin origin;     ///< A fork's has no name.
    std::optional<container_identity> fork_owner;
    bool may_flatten = true; ///< Flattening needs a container that runs.
};

/// Returns whether the container's image has so many layers that the new one must be a single layer. An engine refuses
/// an image of about 125.
bool must_flatten(const snapshot_plan& plan);

/// Returns a command that does what `docker commit` does, but makes a single layer, and prints the image's id.
std::vector<std::string> docker_flatten_command(const snapshot_plan& plan, const std::vector<std::string>& client);

/// Returns the comment of the snapshot. It sets the snapshot apart from the images that inherit its labels.
std::string snapshot_comment(const snapshot_plan& plan);

/// Returns the arguments of `docker commit`. Throws if they cannot express the configuration.
std::vector<std::string> docker_commit_arguments(const snapshot_plan& plan, client_dialect dialect);

/// Returns the body of `POST /commit`.
std::string docker_commit_body(const snapshot_plan& plan);

} // namespace cofferdam
