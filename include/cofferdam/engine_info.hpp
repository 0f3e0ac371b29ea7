#pragma once

#include <cstdint>
#include <string>

namespace cofferdam {

/// Describes the container engine, as reported by `runner::async_probe`.
struct engine_info {
    /// Why no engine answers, and how to fix that. If this is set, the other members are empty.
    std::string error;
    std::string version;               ///< The engine's version. For the oci engine, its runtime's path.
    std::string architecture;          ///< The engine's CPU architecture, such as "x86_64".
    std::string storage_driver;        ///< The storage driver of Docker or Podman, such as "overlay2".
    bool rootless = false;             ///< Whether the engine is rootless or otherwise remaps user ids.
    bool limits_memory = false;        ///< Whether the engine can enforce a memory limit.
    bool limits_swap = false;          ///< Whether the engine can limit swap. If not, a run with a memory limit warns.
    bool limits_cpu = false;           ///< Whether the engine can enforce `request::cpus`.
    bool limits_pids = false;          ///< Whether the engine can enforce `request::pids`.
    bool filters_system_calls = false; ///< Whether the engine applies a seccomp profile.
    std::uint64_t memory_bytes = 0;    ///< The RAM of the engine's machine, or 0 if that is unknown.
    int cgroup_version = 0;            ///< 1 or 2, or 0 if that is unknown.
    bool selinux = false;              ///< Whether SELinux confines containers.
    bool snap = false;                 ///< Whether Docker was installed as a snap.
};

} // namespace cofferdam
