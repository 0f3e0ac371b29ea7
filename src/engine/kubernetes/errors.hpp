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
    other,
};

/// Returns the cause that an error message of `kubectl` names.
kubernetes_cause classify_kubectl_error(std::string_view message);

/// Returns the cause that the `reason` field of a pod's or a container's status names.
kubernetes_cause classify_status_reason(std::string_view reason);

} // namespace cofferdam
