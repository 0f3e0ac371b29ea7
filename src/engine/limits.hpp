#pragma once

// Whether an engine enforces a container's limits: first by its own account, and then by what the guest sees.

#include "base/failure.hpp"
#include "engine/spec.hpp"
#include "protocol/messages.hpp"

#include <cofferdam/engine_info.hpp>
#include <cofferdam/result.hpp>

namespace cofferdam {

/// A limit that a cgroup enforces.
struct cgroup_limit {
    std::string_view name;       ///< As messages call it.
    std::string_view controller; ///< The kernel's name.
    std::string_view option;     ///< The program's option.

    /// Returns how the message of a run that is refused for this limit begins.
    [[nodiscard]] std::string refusal() const;
    /// Returns what to do about an engine that says that it cannot enforce the limit.
    [[nodiscard]] std::string remedy(const engine_info& engine) const;
    /// Returns the refusal and its remedy.
    [[nodiscard]] failure unenforceable_by(const engine_info& engine) const;
};

inline constexpr cgroup_limit memory_limit{"memory", "memory", "--memory"};
inline constexpr cgroup_limit cpu_limit{"CPU", "cpu", "--cpus"};
inline constexpr cgroup_limit pids_limit{"pids", "pids", "--pids"};

/// What to do about a limit that an engine accepts and does not apply.
inline constexpr std::string_view dropped_limit_remedy =
    "Find what drops the setting: the client, the engine or its runtime. A rootless engine applies limits only in a "
    "systemd login session, which su and cron may not give.";

/// Refuses a container whose limits the engine says it cannot enforce.
void require_enforceable(const container_spec& spec, const engine_info& engine);

/// Refuses a container whose cgroup lacks a limit that `spec` has.
void require_applied(const container_spec& spec, const protocol::missing_limits& missing);

/// Returns the warning for a run whose memory is limited, and whose swap is not.
run_warning unlimited_swap_warning();

} // namespace cofferdam
