#pragma once

#include <cofferdam/policy.hpp>
#include <cofferdam/scheduler.hpp>
#include <cofferdam/stats.hpp>

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace spdlog {
class logger;
} // namespace spdlog

namespace cofferdam {

class tokens;

namespace policy {
class approvals;
} // namespace policy

enum class engine_kind {
    docker_cli, ///< Spawns `docker`, so it reaches whatever that client reaches.
    docker_api, ///< Speaks the Engine API on a unix socket: quicker starts, and no process for each container.
    kubernetes, ///< Spawns `kubectl`; each container is a pod.
    host,       ///< No sandbox. Needs `allow_unsandboxed`.
};

struct kubernetes_options {
    std::string kubectl = "kubectl";
    std::string context;    ///< Default: the kubeconfig's.
    std::string name_space; ///< Default: the context's.
    std::map<std::string, std::string> node_selector;
    std::vector<std::string> tolerations; ///< Each is KEY[=VALUE][:EFFECT].
    std::vector<std::string> pull_secrets;
    std::string guest_repository = "cofferdam-guest"; ///< Of the image that `cofferdam image guest` builds.
    double cpu_request = 0.05;                        ///< What a pod reserves. It reserves all its memory.
    std::uint64_t workspace_size = 4UL << 30U;        ///< On the node's disk. A pod with more is evicted.
    std::chrono::milliseconds schedule_timeout = std::chrono::seconds{30};

    /// Promises that the guest leaves to the cluster: "network-policy", "pids" and "oom-group". A run is refused if
    /// the guest cannot keep one that is not here.
    std::set<std::string> accepted_gaps;
};

struct admission_options {
    /// Turn this off to drive the runner from a scheduler of your own: every run is then admitted at once.
    bool enabled = true;
    std::optional<std::size_t> max_running;  ///< Default: 16 for each core.
    std::optional<std::uint64_t> max_memory; ///< For the sum of the running runs' limits. Default: 3/4 of the RAM.
    std::size_t max_queued = 10'000;
    std::chrono::milliseconds queue_timeout = std::chrono::minutes{10};
    std::shared_ptr<cofferdam::scheduler> scheduler; ///< Default: first come, first served.
};

struct pool_options {
    /// In any state, of all keys. Default: twice `max_running`, or 1,024 with admission off.
    std::optional<std::size_t> max_containers;
    std::optional<std::size_t> max_starting; ///< Default: 2 for each core, and at least 4.
    std::size_t max_spares = 4; ///< `fresh` containers that repeated demand may keep started ahead, for each key.
    std::chrono::milliseconds idle_timeout = std::chrono::minutes{1};
    std::chrono::milliseconds lifetime = std::chrono::hours{1}; ///< An older container gets no further run.
};

struct policy_options {
    std::chrono::milliseconds gate_timeout = std::chrono::seconds{30};

    /// Lets a request that needs approval run if it has a good token. See `<cofferdam/approvals.hpp>`.
    std::shared_ptr<policy::approvals> approvals;

    /// Asked, with the gate's reason, about a request that needs approval and has no good token. The run holds no
    /// container, workspace or place in the queue meanwhile. The rules of `gate::decide` apply.
    std::function<boost::asio::awaitable<policy::decision>(const request& req, std::string reason)> approver;
    std::chrono::milliseconds approver_timeout = std::chrono::minutes{15};

    /// A file of JSON Lines to append to. A command starts only once the decision on it is there.
    std::filesystem::path audit_log;
};

/// For requests that ask for a network. The limits are for each run, or each sandbox.
struct network_options {
    /// See `<cofferdam/tokens.hpp>`. Default: one of the runner's own, whose tokens only the bridge can check.
    std::shared_ptr<cofferdam::tokens> tokens;
    std::size_t max_connections = 64; ///< At once, from 1 to 1,000; more wait. Each buffers up to about 512 KiB.
    std::size_t max_header_bytes = 32UL << 10U; ///< From 1 to 60 KiB.
    std::chrono::milliseconds connect_timeout = std::chrono::seconds{20};
};

struct options {
    /// Not an aggregate, which g++ 12 would destroy twice in `runner{co_await this_coro::executor, gate, {...}}`.
    options() = default;

    engine_kind engine = engine_kind::docker_cli;
    std::string docker_program = "docker"; ///< Or `podman`.
    std::string docker_host;               ///< Default: `DOCKER_HOST`, and then the engine's own default.

    kubernetes_options kubernetes;
    std::string runtime; ///< The engine's name for gVisor, Kata or the like; on Kubernetes, a RuntimeClass.

    /// Have workspaces travel through the guest, as they do where the engine cannot mount them.
    bool copy_workspaces = false;

    /// Let guests on this machine talk on a socket of their own, which is quicker than through the engine.
    bool direct_channel = true;

    /// For development only: as long as no engine has ever answered, run commands on the host.
    bool allow_unsandboxed = false;

    std::chrono::milliseconds probe_timeout = std::chrono::seconds{5};
    std::chrono::milliseconds start_timeout = std::chrono::seconds{60}; ///< For starting a container.
    std::chrono::milliseconds stop_timeout = std::chrono::seconds{30};  ///< For killing one, and for removing one.

    std::size_t max_script_bytes = 16UL << 20U;
    std::size_t max_input_bytes = 256UL << 20U;
    std::size_t max_read_bytes = 64UL << 20U;  ///< Of a file that is read, collected or edited.
    std::uint64_t max_copy_bytes = 1UL << 30U; ///< Of a tree that is copied out, or a workspace's changes.
    std::uint64_t max_copy_entries = 100'000;
    std::chrono::milliseconds max_timeout = std::chrono::hours{24};

    policy_options policy;
    network_options network;
    admission_options admission;
    pool_options pool;

    /// Gets the containers' comings and goings, and never a command, its environment or its output. Default: no log.
    std::shared_ptr<spdlog::logger> logger;
    /// Called on the runner's strand, so it must not block. What it throws is logged and ignored.
    std::function<void(const run_event&)> observer;
};

} // namespace cofferdam
