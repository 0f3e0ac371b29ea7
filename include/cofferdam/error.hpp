#pragma once

#include <boost/system/error_code.hpp>

#include <string_view>
#include <type_traits>

namespace cofferdam {

using error_code = boost::system::error_code;

/// Why an operation failed. What a command did, and a gate's refusal, are results and not errors.
/// Cancellation is `boost::asio::error::operation_aborted`. `result::error` has the particulars.
/// Later releases may add codes, at the end.
enum class errc {
    invalid_request = 1,
    queue_full,
    queue_timeout,
    shut_down,
    engine_unavailable,
    image_missing,
    limit_unenforceable,
    start_failed,
    start_timeout,
    container_lost,   ///< The command may have run, and is not run again.
    stop_unconfirmed, ///< The command may still be running.
    audit_failed,     ///< The audit log could not be written, and so the command did not run.
    store_failed,     ///< The store, or a stored workspace's folder, could not be read or written. Nothing ran.
    sync_failed,      ///< The result is whole, but the changes to the workspace are not stored, or not back from its
                      ///< container.
    sandbox_lost,     ///< Its container has died, or had to be destroyed.
    sandbox_closed,   ///< By its owner, by a shutdown, or at its idle or lifetime limit.
    refused,          ///< By the gate, of an operation on files.
    unschedulable,    ///< No node took the pod.
    quota_exceeded,   ///< The namespace's quota has no room for the pod.
    evicted,          ///< As `container_lost`, by the cluster's decision.
    attach_failed,    ///< As `container_lost`: the stream to the pod broke, or was never made.
    build_failed,     ///< Of `runner::async_build_image`.
};

/// The name of the enumerator.
std::string_view to_string(errc code) noexcept;

const boost::system::error_category& error_category() noexcept;

inline error_code make_error_code(errc code) noexcept {
    return {static_cast<int>(code), error_category()};
}

} // namespace cofferdam

template <>
struct boost::system::is_error_code_enum<cofferdam::errc> : std::true_type {};
