#pragma once

// The script with which `doctor` looks at a container from inside, and the parser for its output.

#include <cstdint>
#include <optional>
#include <string_view>

namespace cofferdam::cli {

/// Prints lines of the form "SOURCE:TEXT". It uses only the builtins of a POSIX shell, and starts no process, so it
/// works in any image and under any pids limit.
extern const std::string_view probe_script;
/// If this variable is set, the script also tries to make a UDP socket, which the guest refuses in a pod.
inline constexpr const char* probe_udp_variable = "COFFERDAM_PROBE_UDP";
inline constexpr std::size_t max_probe_output = 256UL << 10U;

/// The value of a limit that the kernel shows as "max", "unlimited" or -1.
inline constexpr std::uint64_t unlimited = UINT64_MAX;

/// What the probe script has seen. A member is empty if the container does not show it.
struct observations {
    std::optional<std::uint64_t> memory_limit;
    std::optional<std::uint64_t> swap_limit;   ///< The swap that may be used beyond `memory_limit`.
    std::optional<std::uint64_t> machine_swap; ///< How much swap the machine has, in KiB.
    std::optional<std::uint64_t> millicpu_limit;
    std::optional<std::uint64_t> pids_limit;       ///< The limit of the cgroup.
    std::optional<std::uint64_t> nproc_limit;      ///< The hard RLIMIT_NPROC.
    std::optional<std::uint64_t> descriptor_limit; ///< The soft RLIMIT_NOFILE.
    std::optional<std::uint64_t> seccomp_filters;
    std::optional<bool> shared_memory_writable;
    std::optional<bool> oom_kills_group; ///< Whether running out of memory kills every process of the container.
    std::optional<bool> udp_refused;     ///< Whether making a UDP socket is refused. Only bash can try that.
};

/// Parses the output of `probe_script`, for cgroup v1 or v2. Lines that it does not understand are ignored.
observations parse_probe_output(std::string_view output);

} // namespace cofferdam::cli
