#pragma once

#include <chrono>
#include <string>
#include <vector>

namespace cofferdam {

/// Holds the outcome of `runner::async_build_image`, `runner::async_pull_image` or `sandbox::async_snapshot`.
struct image_report {
    std::string log;   ///< The last MiB of the output of a build or a pull.
    std::string error; ///< The cause of the operation's error code.
    std::string id;    ///< The id of the image that was pulled or saved, such as "sha256:4f2a...".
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
