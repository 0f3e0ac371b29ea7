#pragma once

#include <cofferdam/result.hpp>

#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace cofferdam {

struct histogram {
    /// The upper bounds of the buckets, in seconds. One more bucket takes the rest.
    static constexpr std::array bounds{0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1,  0.25,
                                       0.5,   1.0,    2.5,   5.0,  10.0,  30.0, 60.0, 300.0};

    std::array<std::uint64_t, bounds.size() + 1> buckets{}; ///< Not cumulative.
    std::uint64_t count = 0;
    std::chrono::duration<double> sum{};
};

struct stats {
    std::size_t queued = 0;
    std::size_t running = 0; ///< Admitted: waiting for a container, or in one.
    std::uint64_t reserved_memory_bytes = 0;

    struct container_counts {
        std::size_t starting = 0;
        std::size_t idle = 0;
        std::size_t busy = 0; ///< Serving a run, or being reset after one.
        std::size_t removing = 0;

        [[nodiscard]] std::size_t total() const noexcept { return starting + idle + busy + removing; }
    } containers;
    std::uint64_t containers_started = 0;
    std::uint64_t containers_evicted = 0;

    std::map<status, std::uint64_t> outcomes;
    histogram queue_time;     ///< Until admission.
    histogram container_time; ///< From admission until a container was ready.
    histogram total_time;     ///< From the call to its result.
};

/// The Prometheus text format. Every name starts with `cofferdam_`.
std::string to_prometheus(const stats& snapshot);

/// What `options::observer` is told. Every run has a `submitted` and a `finished`.
struct run_event {
    enum class kind { submitted, admitted, started, finished };

    kind type = kind::submitted;
    std::uint64_t id = 0;
    std::string_view tenant;         ///< Valid during the call.
    const result* outcome = nullptr; ///< For `finished`; valid during the call.
};

} // namespace cofferdam
