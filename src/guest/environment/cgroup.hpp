#pragma once

#include "guest/environment/environment.hpp"

namespace cofferdam::guest {

/// Reads the container's own cgroup, version 1 or 2. A metric that the runtime does not expose reads as 0.
class cgroup {
public:
    /// The container has a cgroup namespace of its own, so the root of each cgroup mount is the container's cgroup.
    explicit cgroup(std::string mount = "/sys/fs/cgroup");

    [[nodiscard]] protocol::missing_limits find_missing_limits() const;
    /// Whether running out of memory kills every process of the cgroup.
    [[nodiscard]] bool kills_all_on_oom() const;

    [[nodiscard]] usage_counters counters() const;
    /// The number of processes and threads.
    [[nodiscard]] std::uint64_t process_count() const;
    [[nodiscard]] bool is_version_2() const { return version_2_; }
    /// The kernel's own memory for the container, such as its cache of paths.
    [[nodiscard]] std::uint64_t kernel_memory() const;
    /// The anonymous and shared memory.
    std::uint64_t memory_in_use();
    std::uint64_t anonymous_memory() { return sample_memory().anonymous; }

    /// Notes the state between two jobs, which makes the next `peak_memory_since` more exact.
    void begin_peak_estimate();
    /// Returns the peak of `memory_in_use`, or 0 unless the kernel's `memory.peak` has risen since `before`.
    ///
    /// That file cannot be reset through a read-only mount, and also counts the file cache and the kernel's own memory.
    /// So the highest sample of those is subtracted. A file that came and went between two samples would still count,
    /// so the result is capped at what page faults can have added.
    std::uint64_t peak_memory_since(const usage_counters& before);

private:
    /// The figures of memory.stat.
    struct memory_sample {
        std::uint64_t anonymous = 0;
        std::uint64_t in_use = 0;
        std::uint64_t other = 0;   ///< The file cache, and the kernel's own memory.
        std::uint64_t faulted = 0; ///< The most that page faults can ever have added to `in_use`.
    };

    memory_sample sample_memory();
    [[nodiscard]] descriptor open(const char* version_2_name, const char* version_1_name) const;

    std::string mount_;
    bool version_2_ = static_cast<bool>(open_for_reading(mount_ + "/cgroup.controllers"));
    descriptor memory_events_ = open("memory.events", "memory/memory.oom_control");
    descriptor memory_stat_ = open("memory.stat", "memory/memory.stat");
    descriptor kernel_memory_ = open_for_reading(mount_ + "/memory/memory.kmem.usage_in_bytes");
    descriptor memory_peak_ = open_for_reading(mount_ + "/memory.peak");
    descriptor cpu_usage_ = open("cpu.stat", "cpuacct/cpuacct.usage");
    descriptor pids_events_ = open("pids.events", "pids/pids.events");
    descriptor pids_current_ = open("pids.current", "pids/pids.current");
    memory_sample before_job_;
    std::uint64_t highest_other_ = 0;
};

} // namespace cofferdam::guest
