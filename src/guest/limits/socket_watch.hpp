#pragma once

#include "guest/environment/environment.hpp"

namespace cofferdam::guest {

/// Holds the buffers of TCP and UDP sockets to the memory limit, where the cgroup does not count them.
class socket_watch {
public:
    explicit socket_watch(environment& env) : environment_(env) {}

    /// Call when a job starts.
    void begin(std::uint64_t memory_limit);

    [[nodiscard]] clock::time_point next_check() const { return next_check_; }
    /// Returns whether the container is over its limit with those buffers.
    bool check();

private:
    [[nodiscard]] clock::duration busy_interval() const;

    environment& environment_;
    descriptor totals_ = open_for_reading("/proc/net/sockstat");
    std::uint64_t limit_ = UINT64_MAX;
    std::uint64_t cpu_us_ = 0;
    clock::duration interval_{};
    clock::time_point next_check_ = clock::time_point::max();
};

} // namespace cofferdam::guest
