#pragma once

#include <algorithm>

#include <sys/resource.h>

namespace cofferdam {

/// Raises this process's soft limit on open files as far as it may, up to 65,536. Many systems leave it at 1,024. Some
/// programs loop over every possible descriptor, and so would be slow under a limit that is much higher.
inline void raise_descriptor_limit() {
    if (rlimit limit{}; ::getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = std::max(limit.rlim_cur, std::min<rlim_t>(limit.rlim_max, 65'536));
        ::setrlimit(RLIMIT_NOFILE, &limit);
    }
}

} // namespace cofferdam
