#pragma once

#include "base/operation.hpp"

#include <cofferdam/images.hpp>
#include <cofferdam/options.hpp>

#include <optional>
#include <string>
#include <vector>

namespace cofferdam {

/// What a snapshot records of its making.
struct snapshot_origin {
    std::string name; ///< The name that it was saved under, with a tag.
    std::chrono::system_clock::time_point created;
};

/// An image as the engine describes it.
struct stored_image {
    std::string id;
    std::vector<std::string> names;
    std::optional<snapshot_origin> snapshot; ///< Set for a snapshot, and not for an image that was built on one.
};

using line_handler = std::function<void(std::string_view)>;

/// The images of an engine that keeps them in one place. Functions throw on failure.
///
/// Thread safety: call only on the runner's strand.
class image_store {
public:
    virtual ~image_store() = default;

    /// Looks an image up by its name or id. Returns nothing if the engine does not have it.
    virtual awaitable<std::optional<stored_image>> find_image(std::string name) = 0;

    /// Returns a time since which no name is known to have come to mean another image. It is cheap, and never throws.
    virtual clock::time_point last_image_change() = 0;

    /// Pulls an image within `options::pull_timeout`, unless `op` is cancelled first. `on_progress` gets each line of
    /// the progress, with its control characters escaped.
    virtual awaitable<void> pull_image(operation& op, std::string name, line_handler on_progress) = 0;

    /// Builds the sandbox image as `name`, unless `op` is cancelled first, and puts the end of the output in `log`.
    virtual awaitable<void> build_image(operation& op, const options& config, std::string name, std::string base,
                                        std::string& log) = 0;

    /// Brings images into the store as `runner::async_import_image` does, and returns the last one's id.
    virtual awaitable<std::string> import_image(operation& op, image_source source, line_handler on_progress) = 0;
    /// Removes a name, and its image if that has no other.
    virtual awaitable<void> remove_image_name(std::string name) = 0;

    /// Saves the root file system of a container as the snapshot `name`, which has a tag, within
    /// `options::snapshot_timeout`. The container is paused meanwhile. Any `home` becomes the content of the
    /// snapshot's `saved_home_file`. Returns the snapshot's id.
    virtual awaitable<std::string> save_snapshot(std::string container_name, std::string name,
                                                 std::optional<std::string> home) = 0;

    /// Returns every snapshot, whether or not it has a name.
    virtual awaitable<std::vector<stored_image>> list_snapshots() = 0;

    /// Removes one image, and none that it is based on. Returns false if a container or another image needs it.
    virtual awaitable<bool> remove_image(std::string id) = 0;

    /// Returns the id of an image that has a container's present root file system, until `release_fork`. The time
    /// limit and the pause are those of a snapshot.
    virtual awaitable<std::string> save_for_fork(std::string container_name, bool has_writable_root) = 0;
    /// Frees what `save_for_fork` has made, as far as no other image needs it. Never throws.
    virtual awaitable<void> release_fork(std::string id) = 0;
    /// Removes the images that processes have made for their own use and have not freed.
    virtual awaitable<void> remove_unused() = 0;
};

} // namespace cofferdam
