#pragma once

#include "base/failure.hpp"

#include <optional>
#include <string>
#include <string_view>

namespace cofferdam {

/// What the library needs to know of a pod's status.
struct pod_status {
    bool running = false;           ///< Whether the sandbox container runs.
    std::string image_id;           ///< The id of that container's image, once the node knows it.
    std::string unscheduled_reason; ///< Why no node has taken the pod so far.
    std::optional<failure> error;   ///< Why the pod will not run, or has stopped running.
    bool completed = false;         ///< Whether `error` only says that the guest has exited with 0.
};

/// Reads the JSON of a pod. What is missing or malformed reads as empty.
pod_status parse_pod_status(std::string_view pod_json);

} // namespace cofferdam
