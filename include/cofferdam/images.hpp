#pragma once

#include <chrono>
#include <filesystem>
#include <string>
#include <vector>

namespace cofferdam {

/// Holds the outcome of `runner::async_build_image`, `runner::async_pull_image`, `runner::async_import_image`,
/// `runner::async_remove_image` or `sandbox::async_snapshot`.
struct image_report {
    std::string log;              ///< The last MiB of the output of a build, a pull or an import.
    std::string error;            ///< The cause of the operation's error code.
    std::string id;               ///< The id of the image that was pulled, imported or saved, such as "sha256:4f2a...".
    std::string approval_id = {}; ///< For a snapshot, as `result::approval_id`. See `sandbox::with_approval`.
};

/// Says where `runner::async_import_image` finds an image.
class image_source {
public:
    /// The image `image_name` of Docker or Podman, which `options::docker_program` reaches.
    static image_source engine(std::string image_name) { return {std::move(image_name), {}}; }

    /// The images in a file from `docker save` or `podman save`, which may be compressed, or in an OCI layout. They get
    /// the names that the archive has for them. An `image_name` picks one of several, or names the only one.
    static image_source file(std::filesystem::path path, std::string image_name = {}) {
        return {std::move(image_name), std::move(path)};
    }

    std::string name;              ///< The image's name, if one is given.
    std::filesystem::path archive; ///< The file or folder, or empty for an engine's image.

private:
    image_source(std::string image_name, std::filesystem::path path)
        : name(std::move(image_name)), archive(std::move(path)) {}
};

/// Selects the snapshots that `runner::async_remove_snapshots` removes. The default selects those that have no name.
struct snapshot_filter {
    /// Constructs the defaults. Declaring this keeps the type from being an aggregate; see `request`.
    snapshot_filter() = default;

    /// Whether snapshots that have a name are selected too. A snapshot loses its name when a later one takes it.
    bool include_named = false;

    /// How long ago a snapshot must have been taken.
    std::chrono::milliseconds older_than{0};

    /// If set, only the snapshots that were saved under this name are selected, whether or not they still have it. A
    /// name without a tag stands for all the tags of that repository.
    std::string name;
};

/// Holds the outcome of `runner::async_remove_snapshots`.
struct snapshot_report {
    std::vector<std::string> removed; ///< The ids of the snapshots that were removed.
    std::string error;                ///< The cause of the operation's error code.
};

} // namespace cofferdam
