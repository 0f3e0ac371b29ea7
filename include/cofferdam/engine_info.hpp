#pragma once

#include <string>

namespace cofferdam {

/// Describes the container engine, as reported by `runner::async_probe`.
struct engine_info {
    /// Why no engine answers, and how to fix that. If this is set, the other members are empty.
    std::string error;
    std::string version;               ///< The engine's version.
    std::string architecture;          ///< The engine's CPU architecture, such as "x86_64".
    std::string storage_driver;        ///< The storage driver of Docker or Podman, such as "overlay2".
    bool rootless = false;             ///< Whether the engine is rootless or otherwise remaps user ids.
    bool limits_memory = false;        ///< Whether the engine can enforce a memory limit.
    bool limits_swap = false;          ///< Whether the engine can limit swap, which `request::memory` also needs.
    bool limits_cpu = false;           ///< Whether the engine can enforce `request::cpus`.
    bool limits_pids = false;          ///< Whether the engine can enforce `request::pids`.
    bool filters_system_calls = false; ///< Whether the engine applies a seccomp profile.
};

} // namespace cofferdam
