#pragma once

#include <cstddef>

#include <sched.h>

namespace cofferdam {

/// Returns how many cores this process may run on.
inline std::size_t usable_cores() {
    cpu_set_t allowed;
    return ::sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? static_cast<std::size_t>(CPU_COUNT(&allowed)) : 1;
}

} // namespace cofferdam
