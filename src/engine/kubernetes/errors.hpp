#pragma once

// This is the one place that interprets the Status objects, reasons and messages of Kubernetes.

#include <chrono>
#include <stdexcept>
#include <string>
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
    not_found,
    already_exists,
    unauthenticated, ///< The API server does not accept the credentials.
    try_again,       ///< The API server has not carried the request out, and may do so if it is repeated.
    request_denied,  ///< Repeating the request would not help.
    no_cluster,      ///< Nothing listens at the cluster's address.
    other,
};

/// An answer that is not a success, from the API server or from something on the way to it.
class kubernetes_api_error : public std::runtime_error {
public:
    /// Reads an answer, whose body is a Status object if the API server has written it.
    static kubernetes_api_error from_answer(unsigned http_status, std::string_view body);

    kubernetes_cause cause;
    std::chrono::seconds retry_after{0}; ///< How long the API server asks a client to wait before it tries again.

private:
    kubernetes_api_error(kubernetes_cause why, const std::string& message) : std::runtime_error(message), cause(why) {}
};

/// Returns the cause of a `kubernetes_api_error`, and `other` for any other exception.
kubernetes_cause kubernetes_cause_of(const std::exception& thrown);

/// Returns the cause that the `reason` field of a pod's or a container's status names.
kubernetes_cause classify_status_reason(std::string_view reason);

/// Returns whether the message of a failed pull names a cause that may pass, such as throttling or a timeout.
bool is_passing_pull_error(std::string_view message);

} // namespace cofferdam
