#include "runner/runner_options.hpp"

#include "base/text.hpp"
#include "posix/cores.hpp"

#include <cofferdam/tokens.hpp>

#include <algorithm>

namespace cofferdam::detail {
namespace {

using namespace std::chrono_literals;

} // namespace

options check_options(options config) {
    const auto require = [](bool holds, const std::string& rule) {
        if (!holds) {
            throw std::invalid_argument{rule};
        }
    };

    require(config.engine != engine_kind::host || config.allow_unsandboxed,
            "the host engine has no sandbox, and needs allow_unsandboxed");
    require(!config.docker_program.empty(), "docker_program is empty");
    require(config.admission.max_running != 0U, "max_running must be at least 1");
    require(config.pool.max_containers != 0U, "max_containers must be at least 1");
    require(config.pool.max_starting != 0U, "max_starting must be at least 1");
    for (const auto& gap : config.kubernetes.accepted_gaps) {
        require(gap == "network-policy" || gap == "pids" || gap == "oom-group",
                "there is no gap " + quote(gap) + "; they are network-policy, pids and oom-group");
    }
    require(config.kubernetes.cpu_request > 0 && config.kubernetes.cpu_request < 1e6, "cpu_request must be above 0");
    auto& network = config.network;
    require(network.max_connections >= 1 && network.max_connections <= 1000, "max_connections must be from 1 to 1000");
    require(network.max_header_bytes >= 1024 && network.max_header_bytes <= 60UL << 10U,
            "max_header_bytes must be from 1 to 60 KiB");
    network.tokens = network.tokens ? network.tokens : std::make_shared<tokens>();
    require(std::min({network.connect_timeout, config.probe_timeout, config.start_timeout, config.stop_timeout,
                      config.max_timeout, config.pool.idle_timeout, config.pool.lifetime, config.policy.gate_timeout,
                      config.policy.approver_timeout, config.pull_timeout, config.snapshot_timeout}) > 0ms &&
                config.admission.queue_timeout >= 0ms,
            "timeouts and the lifetime must be above 0");
    // These durations are clamped so that no deadline overflows.
    for (auto* time : {&config.max_timeout, &config.pool.idle_timeout, &config.pool.lifetime}) {
        *time = std::min<std::chrono::milliseconds>(*time, std::chrono::years{10});
    }
    return config;
}

admission make_admission(const admission_options& config) {
    if (!config.enabled) {
        return {{}, schedulers::first_come_first_served()};
    }
    return {{.running = config.max_running.value_or(default_running_limit()),
             .memory = config.max_memory.value_or(default_memory_limit(local_memory())),
             .queued = config.max_queued},
            config.scheduler ? config.scheduler : schedulers::first_come_first_served()};
}

pool::limits make_pool_limits(const options& config, const admission::limits& admitted) {
    constexpr std::size_t no_limit = 1UL << 30U;
    const auto by_default = config.admission.enabled ? 2 * std::min(admitted.running, no_limit) : 1024;
    return {.containers = config.pool.max_containers.value_or(by_default),
            .starting = std::min(config.pool.max_starting.value_or(std::max(4UL, 2 * usable_cores())), no_limit)};
}

} // namespace cofferdam::detail
