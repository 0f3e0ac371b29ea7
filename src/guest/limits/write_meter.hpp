#pragma once

#include "guest/environment/environment.hpp"

namespace cofferdam::guest {

/// Bounds what the container's processes have written, by the kernel's count for each. That tells a container which
/// writes from one whose neighbour does, without looking at any file.
class write_meter {
public:
    /// The counts at one moment.
    struct mark {
        std::uint64_t bytes = 0;
        std::uint64_t cpu_us = 0;
    };

    /// Construct it while the guest can still open its own files in /proc.
    explicit write_meter(environment& env) : environment_(env) {}

    /// Counts bytes that take room without being written.
    void add(std::uint64_t bytes) { reserved_ += bytes; }

    [[nodiscard]] mark now() const;
    /// The same, and quicker, while no command has a process.
    [[nodiscard]] mark now_without_processes() const;

    /// Returns at least what has been written since `earlier`, to any file or pipe. If a process cannot be looked at,
    /// that is without bound, unless the container has been idle.
    [[nodiscard]] std::uint64_t written_since(const mark& earlier) const;
    /// Whether any process has run since `earlier`.
    [[nodiscard]] bool busy_since(const mark& earlier) const;

private:
    /// Adds the counts of all other processes to `total`. Returns false if that may have missed any.
    static bool add_processes(std::uint64_t& total);

    environment& environment_;
    descriptor own_counts_ = open_for_reading("/proc/self/io"); ///< They include those of the children that are reaped.
    std::uint64_t reserved_ = 0;
};

} // namespace cofferdam::guest
