#pragma once

#include "base/operation.hpp"
#include "protocol/messages.hpp"

#include <cofferdam/request.hpp>

namespace cofferdam {

/// What to do in a container: a command or a file operation, with its input and its limits.
struct job_spec {
    job_spec() = default; ///< Not an aggregate; see `request`.

    /// The message for the guest. `execution` adds the fields that follow from the members below.
    protocol::command command;
    std::optional<std::string_view> script; ///< The bytes must outlive the job.
    std::string_view input;                 ///< All of stdin, unless it is streamed. The bytes must outlive the job.
    bool streams_input = false;

    std::chrono::milliseconds timeout{};
    std::chrono::milliseconds termination_grace{};
    std::size_t output_limit = 0;
    overflow on_overflow = overflow::keep_ends;
    /// The longest tail of output that the guest may buffer. That buffer counts against the container's memory.
    std::uint64_t max_guest_tail = 0;
};

/// How a job is stopped. The guest is asked first, and the engine kills the container if that does not work.
struct stop_policy {
    /// How long the guest has to stop the job. With 0 the container is killed at once, as suits one that is used once.
    std::chrono::milliseconds guest_timeout{};
    std::chrono::milliseconds engine_timeout{}; ///< How long the engine has to kill the container.
};

/// What the caller of a job supplies beside the job itself.
struct job_context {
    job_context(operation& owner, stop_policy policy) : op(owner), stop(policy) {}

    operation& op; ///< Its interruption stops the job.
    stop_policy stop;
};

} // namespace cofferdam
