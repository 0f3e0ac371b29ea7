#pragma once

#include "guest/environment/environment.hpp"

namespace cofferdam::guest {

/// Reads the container's own cgroup, version 1 or 2. A metric that the runtime does not expose reads as 0.
class cgroup {
public:
    cgroup();

    [[nodiscard]] usage_counters counters() const;
    [[nodiscard]] std::uint64_t memory_in_use() const;
    /// The number of processes and threads.
    [[nodiscard]] std::uint64_t process_count() const;

private:
    bool version_2_ = false;
    descriptor memory_events_;
    descriptor memory_stat_;
    descriptor cpu_usage_;
    descriptor pids_events_;
    descriptor pids_current_;
};

} // namespace cofferdam::guest
