#pragma once

#include "guest/posix.hpp"

#include <array>
#include <cstdint>

namespace cofferdam::guest {

/// The settings of the guest that its children inherit: CPU affinity, scheduling, I/O priority and resource limits.
/// Comparing two readings catches any change that the seccomp filter does not prevent.
using process_settings = std::array<std::uint64_t, 64>;

process_settings read_process_settings();

/// Reads the same of another process, in a form that is only for comparing. It needs no permission.
std::string describe_process_settings(const descriptor& proc, pid_t pid);

} // namespace cofferdam::guest
