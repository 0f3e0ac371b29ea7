#pragma once

#include "guest/sandbox/process_tracker.hpp"

#include <map>

namespace cofferdam::guest {

/// Returns the CPU time of the children that a process has waited for, in steps of 10 ms. `stat` is the text of its
/// /proc/PID/stat.
std::uint64_t children_cpu_us(std::string_view stat);
/// Returns the CPU time of a process's own threads, or nothing if it has been reaped.
std::optional<std::uint64_t> own_cpu_us(pid_t pid);

/// Adds up the CPU time of the processes that have one tag, since a job in a sandbox has no cgroup of its own.
///
/// The time of a process that has ended passes to whichever process waits for it. If its parent ignores SIGCHLD, none
/// does, and the process counts with what it had used at the last `sample`.
class cpu_meter {
public:
    cpu_meter(const process_tracker& tracker, std::uint64_t tag) : tracker_(tracker), tag_(tag) {}

    /// Says that a process which has just been given the tag had already waited for children with this much time. Every
    /// total then includes it.
    void add_earlier_children(std::uint64_t time_us) { sampled_us_ += time_us; }

    /// Returns the total so far. `reaped_us` is the time of the tag's processes that the guest has waited for.
    std::uint64_t sample(std::uint64_t reaped_us);

private:
    const process_tracker& tracker_;
    std::uint64_t tag_;
    std::map<pid_t, std::uint64_t> own_us_; ///< Of each process in the last sample.
    std::uint64_t sampled_us_ = 0;          ///< The sum of every process's own time when it was last seen.
    std::uint64_t total_us_ = 0;
};

} // namespace cofferdam::guest
