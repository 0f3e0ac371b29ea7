#pragma once

// Kubernetes reports causes as text. This is the one place that interprets that text.

#include <string_view>

namespace cofferdam {

/// The causes that the library tells apart.
enum class kubernetes_cause {
    quota_exceeded,
    image_unavailable,
    container_error, ///< The node cannot create or run the container.
    evicted,
    completed, ///< The container's process has exited with 0.
    out_of_memory,
    try_again,      ///< The API server has not carried the request out, and may do so if it is repeated.
    request_denied, ///< Repeating the request would not help.
    no_cluster,     ///< Nothing listens at the cluster's address.
    other,
};

/// Returns the cause that an error message of `kubectl` names.
kubernetes_cause classify_kubectl_error(std::string_view message);

/// Returns the cause that the `reason` field of a pod's or a container's status names.
kubernetes_cause classify_status_reason(std::string_view reason);

/// Returns whether the message of a failed pull names a cause that may pass, such as throttling or a timeout.
bool is_passing_pull_error(std::string_view message);

} // namespace cofferdam
