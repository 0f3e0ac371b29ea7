#pragma once

#include "base/failure.hpp"

#include <boost/json/value.hpp>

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
    bool out_of_memory = false;     ///< Whether the kernel has killed the sandbox container for its memory.
    std::string delayed_pull;       ///< Why a pull has failed for now, if the node is going to try it again.
};

/// Reads the JSON of a pod. What is missing or malformed reads as empty.
///
/// While a node waits to pull again, it may not say why. The `delayed_pull` of the `previous` status then applies.
pod_status parse_pod_status(std::string_view pod_json, const pod_status& previous = {});
/// The same, for JSON that is parsed already.
pod_status status_of_pod(const boost::json::value& pod, const pod_status& previous = {});

/// Returns the status of a pod that no longer exists.
pod_status status_of_deleted_pod();

} // namespace cofferdam
