#pragma once

#include <cofferdam/result.hpp>
#include <cofferdam/usage.hpp>

#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace cofferdam {

/// Counts durations in fixed buckets.
struct histogram {
    /// The inclusive upper bounds of the buckets, in seconds. One more bucket counts all longer durations.
    static constexpr std::array bounds{0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1,  0.25,
                                       0.5,   1.0,    2.5,   5.0,  10.0,  30.0, 60.0, 300.0};

    /// The number of durations in each bucket. The counts are not cumulative.
    std::array<std::uint64_t, bounds.size() + 1> buckets{};

    /// The number of durations recorded.
    std::uint64_t count = 0;

    /// The sum of the durations recorded.
    std::chrono::duration<double> sum{};
};

/// A snapshot of a runner's gauges, counters and histograms, as returned by `runner::stats`.
struct stats {
    /// The number of runs waiting for admission or for their stored workspace.
    std::size_t queued = 0;

    /// The number of admitted runs, which are either waiting for a container or running in one.
    std::size_t running = 0;

    /// The sum of the memory limits of the admitted runs.
    std::uint64_t reserved_memory_bytes = 0;

    /// Counts the containers in each state.
    struct container_counts {
        std::size_t starting = 0; ///< The containers that are not ready yet.
        std::size_t idle = 0;     ///< The containers that are ready for a run.
        std::size_t busy = 0;     ///< The containers that are serving a run, or being reset after one.
        std::size_t removing = 0; ///< The containers that are being removed.

        /// Returns the number of containers in all states.
        [[nodiscard]] std::size_t total() const noexcept { return starting + idle + busy + removing; }
    } containers; ///< The containers that exist now.

    /// The total number of containers that have become ready.
    std::uint64_t containers_started = 0;

    /// The total number of idle containers that were removed to make room in the pool.
    std::uint64_t containers_evicted = 0;

    /// The number of runs and sandboxes that got a container without waiting for one to start.
    std::uint64_t warm_hits = 0;

    /// The number of runs and sandboxes that waited for a container to start.
    std::uint64_t warm_misses = 0;

    /// The number of finished runs with each status.
    std::map<status, std::uint64_t> outcomes;

    /// The number of finished runs with each error code. The key is the name of an `errc`, "operation_aborted", or
    /// "system" for any other code.
    std::map<std::string, std::uint64_t> errors = {};

    /// The CPU time that the finished runs have used.
    std::chrono::microseconds cpu_time{};

    /// The time that runs waited for admission.
    histogram queue_time;

    /// The time from admission until a container was ready.
    histogram container_time;

    /// The time from the initiating call to the result.
    histogram total_time;
};

/// Formats a snapshot in the Prometheus text format. Every metric name starts with `cofferdam_`.
std::string to_prometheus(const stats& snapshot);

/// Tells `options::observer` that a run or a sandbox has reached a new stage.
struct run_event {
    /// The stages of a run. Every run reports `submitted` and `finished`; it may skip the others. A sandbox that
    /// opens reports the last two.
    enum class kind {
        submitted,      ///< The runner has received the request.
        admitted,       ///< The run has left the queue and may proceed.
        started,        ///< The command has started. This may be reported up to 20 ms late.
        finished,       ///< The run has ended, and its result is ready.
        sandbox_opened, ///< The sandbox has its container.
        sandbox_closed, ///< The sandbox has ended, and its workspace is saved.
    };

    /// The stage that the run has reached.
    kind type = kind::submitted;

    /// The id of the run, which is unique within its runner.
    std::uint64_t id = 0;

    /// The request's tenant. It is valid only during the call.
    std::string_view tenant;

    /// The result for `finished`, and otherwise null. It is valid only during the call.
    const result* outcome = nullptr;

    /// The run's `result::run_id`, which ends with `id`, or else `sandbox_id`. It is valid only during the call.
    std::string_view run_id = {};

    /// The request's label. It is valid only during the call.
    std::string_view label = {};

    /// The `sandbox::id` of the sandbox, or of the one that the run is in. It is valid only during the call.
    std::string_view sandbox_id = {};

    /// The cause and the usage for `sandbox_closed`, and otherwise null. It is valid only during the call.
    const sandbox_report* end = nullptr;
};

} // namespace cofferdam
