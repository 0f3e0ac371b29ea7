#include "engine/limits.hpp"

namespace cofferdam {

std::string cgroup_limit::refusal() const {
    return "the engine cannot enforce the " + std::string{name} + " limit";
}

std::string cgroup_limit::remedy(const engine_info& engine) const {
    const auto alternative = ", or pass '" + std::string{option} + " none'.";
    if (!engine.rootless) {
        return "Enable the kernel's " + std::string{controller} + " cgroup controller" + alternative;
    }
    if (engine.cgroup_version == 1) {
        return "A rootless engine needs cgroup v2: boot with 'systemd.unified_cgroup_hierarchy=1'" + alternative;
    }
    return "Delegate the " + std::string{controller} +
           " cgroup controller to your account: run 'sudo systemctl edit user@.service', add the lines '[Service]' and "
           "'Delegate=cpu memory pids', and log in again (by ssh, say, and not by su)" +
           alternative;
}

failure cgroup_limit::unenforceable_by(const engine_info& engine) const {
    return {errc::limit_unenforceable, refusal() + ". " + remedy(engine)};
}

void require_enforceable(const container_spec& spec, const engine_info& engine) {
    const auto require = [&](const cgroup_limit& limit, bool requested, bool enforced) {
        if (requested && !enforced) {
            throw limit.unenforceable_by(engine);
        }
    };
    require(memory_limit, spec.memory.has_value(), engine.limits_memory);
    require(cpu_limit, spec.nano_cpus.has_value(), engine.limits_cpu);
    require(pids_limit, spec.pids.has_value(), engine.limits_pids);
}

void require_applied(const container_spec& spec, const protocol::missing_limits& missing) {
    const auto require = [](const cgroup_limit& limit, bool requested, bool is_missing) {
        if (requested && is_missing) {
            throw failure{errc::limit_unenforceable, limit.refusal() + ": the container has started without it. " +
                                                         std::string{dropped_limit_remedy} +
                                                         " To run without it, pass '" + std::string{limit.option} +
                                                         " none'."};
        }
    };
    require(memory_limit, spec.memory.has_value(), missing.memory);
    require(cpu_limit, spec.nano_cpus.has_value(), missing.cpu);
    require(pids_limit, spec.pids.has_value() && spec.pids != max_linux_pids, missing.pids);
}

run_warning unlimited_swap_warning() {
    return {warning_code::swap_unlimited,
            "the engine cannot limit swap, so the command may use the machine's swap besides its memory limit"};
}

} // namespace cofferdam
