#pragma once

#include <string>

namespace cofferdam {

/// What `runner::async_probe` found.
struct engine_info {
    std::string error; ///< Why no engine answers, and what to do. If set, the rest is empty.
    std::string version;
    std::string architecture;
    std::string storage_driver;
    bool rootless = false;
    bool limits_memory = false;
    bool limits_swap = false;
    bool limits_cpu = false;
    bool limits_pids = false;
    bool filters_system_calls = false; ///< The engine applies a seccomp profile.
};

} // namespace cofferdam
