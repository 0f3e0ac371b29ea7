#pragma once

#include <boost/system/error_code.hpp>

#include <string_view>
#include <type_traits>

namespace cofferdam {

/// The error type that every completion handler receives as its first argument.
using error_code = boost::system::error_code;

/// The reasons why an operation can fail.
///
/// A command that fails, or that the policy refuses, is not an error: `result::status` reports it. A cancelled
/// operation fails with `boost::asio::error::operation_aborted`. `result::error` describes the specific cause.
enum class errc {
    /// The request, or another argument of the operation, is not valid.
    invalid_request = 1,

    /// The policy refused a file operation, the opening of a sandbox, a snapshot, a fork or a pull.
    refused,

    /// The queue already holds `admission_options::max_queued` runs.
    queue_full,

    /// The run waited too long for admission, a container, or its persistent shell or interpreter.
    queue_timeout,

    /// The runner is shutting down or has shut down.
    shut_down,

    /// No container engine answers.
    engine_unavailable,

    /// The image is not on the engine, or Kubernetes could not pull it.
    image_missing,

    /// A limit or a protection that the request needs cannot be enforced.
    limit_unenforceable,

    /// The container or the command could not be started.
    start_failed,

    /// The container did not start within `options::start_timeout`.
    start_timeout,

    /// Kubernetes found no node for the pod within `kubernetes_options::schedule_timeout`.
    unschedulable,

    /// The scheduler refused the run, or held it back until its `queue_timeout`, for a reason of its own. On
    /// Kubernetes, also: the namespace's resource quota has no room for the pod.
    quota_exceeded,

    /// The container was lost during the run. The command may have run, and is not retried.
    container_lost,

    /// Kubernetes evicted or preempted the pod. The command may have run, and is not retried.
    evicted,

    /// The stream to the pod broke or was never established. The command may have run, and is not retried.
    attach_failed,

    /// The engine did not confirm that a container has stopped. The command may still be running.
    stop_unconfirmed,

    /// The sandbox's container has died or had to be destroyed.
    sandbox_lost,

    /// The sandbox was closed by its owner, by a shutdown, or at one of its `sandbox_options`.
    sandbox_closed,

    /// The audit log could not be written, so the command did not run, or a snapshot or a fork was not recorded.
    audit_failed,

    /// The store, or the folder of a stored workspace, could not be read or written. Nothing ran.
    store_failed,

    /// The changes to the workspace were not stored, or were not copied back from the container. The rest of the result
    /// is complete.
    sync_failed,

    /// `runner::async_build_image` could not build the image.
    build_failed,

    /// The image could not be pulled from its registry, or not within `options::pull_timeout`.
    pull_failed,

    /// The engine could not save or remove a snapshot.
    snapshot_failed,

    /// A sandbox's files could not be copied into a fork.
    fork_failed,

    /// An image could not be brought into the store of `engine_kind::oci`.
    import_failed,

    /// Another run, sandbox or operation had the stored workspace until the run's `queue_timeout`.
    workspace_busy,
};

/// Returns the name of the enumerator, such as "queue_full".
std::string_view to_string(errc code) noexcept;

/// Returns the category of `errc` codes, which is named "cofferdam".
const boost::system::error_category& error_category() noexcept;

/// Wraps an `errc` in an `error_code`.
inline error_code make_error_code(errc code) noexcept {
    return {static_cast<int>(code), error_category()};
}

} // namespace cofferdam

/// Lets an `errc` convert implicitly to `error_code`, and compare with one.
template <>
struct boost::system::is_error_code_enum<cofferdam::errc> : std::true_type {};
