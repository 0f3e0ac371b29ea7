#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace cofferdam {

/// Holds what a sandbox has used, with its background processes, shells and interpreters.
struct sandbox_usage {
    /// The user and system CPU time of all its processes since it opened, including those that have ended.
    std::chrono::microseconds cpu{};

    /// The memory of its processes and of its in-memory folders. After its end, this is the last reading.
    std::uint64_t memory_bytes = 0;

    /// The highest reading of `memory_bytes`. It is read about once a second, and more often while a command is busy.
    std::uint64_t peak_memory_bytes = 0;

    /// What it has added to the host's disk, through its workspace and a writable root, as `request::disk` counts it.
    /// A workspace that is no folder of the host is in memory.
    std::uint64_t disk_bytes = 0;
};

/// Tells why a sandbox has ended.
enum class sandbox_end {
    closed,     ///< Its owner closed it, or destroyed its handle.
    shutdown,   ///< Its runner was shut down.
    idle,       ///< It reached `sandbox_options::idle_timeout`.
    lifetime,   ///< It reached `sandbox_options::lifetime`.
    cpu_budget, ///< It used up `sandbox_options::cpu_budget`.
    lost,       ///< Its container died, or had to be destroyed.
    not_opened, ///< `runner::async_open` or `sandbox::async_fork` failed.
};

/// Returns the name of the enumerator, such as "cpu_budget".
std::string_view to_string(sandbox_end cause) noexcept;

/// Describes the end of a sandbox. See `sandbox::async_wait`.
struct sandbox_report {
    sandbox_end cause = sandbox_end::closed; ///< Why it has ended.
    std::string reason;                      ///< The cause as a sentence.
    sandbox_usage usage;                     ///< What it has used. If it was lost, this may be a second behind.
    std::chrono::microseconds duration{};    ///< For how long it was open.
};

} // namespace cofferdam
