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
#include <string_view>
#include <vector>

namespace spdlog {
class logger;
} // namespace spdlog

namespace cofferdam {

class tokens;

namespace policy {
class approvals;
} // namespace policy

/// Selects the container engine, and how the runner talks to it.
enum class engine_kind {
    /// Spawns the `docker` client, and so reaches any engine that the client can reach.
    docker_cli,

    /// Uses the Docker Engine API on a Unix socket. Containers start faster, and need no client process each.
    docker_api,

    /// Spawns `kubectl`, and runs each container as a pod.
    kubernetes,

    /// Runs commands directly on the host, with no isolation. Requires `options::allow_unsandboxed`.
    host,

    /// Spawns crun or runc for each container, with no daemon, and keeps images in a store of its own. Containers start
    /// in milliseconds, and an ordinary account can use it. See docs/reference/oci.md.
    oci,
};

// g++ 12 takes a scoped enumerator for one that hides a name of the namespace.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wshadow"

/// Selects when a runner pulls the image of a run, a sandbox or a prewarm from its registry.
///
/// The default image is built, and never pulled. On Kubernetes the nodes pull: a missing image under `never` and
/// `missing`, and for each pod under `always`.
enum class pull_policy {
    never,   ///< An image that is not on the engine is an error, `errc::image_missing`.
    missing, ///< An image is pulled whenever the engine turns out not to have it.
    always,  ///< As `missing`, and each image is also pulled before the runner first uses it, unless it is a snapshot.
};

#pragma GCC diagnostic pop

/// Configures `engine_kind::kubernetes`. See docs/reference/kubernetes.md.
struct kubernetes_options {
    /// The name or path of the `kubectl` program.
    std::string kubectl = "kubectl";

    /// The kubeconfig context to use. If empty, the current context is used.
    std::string context = {};

    /// The namespace in which pods are created. If empty, the context's namespace is used.
    std::string name_space = {};

    /// The labels that a node must have to run the pods.
    std::map<std::string, std::string> node_selector = {};

    /// The taints that the pods tolerate, each written as `KEY[=VALUE][:EFFECT]`.
    std::vector<std::string> tolerations = {};

    /// The names of the secrets used to pull images.
    std::vector<std::string> pull_secrets = {};

    /// The repository of the image that `cofferdam image guest` builds. That image holds the guest, which is the helper
    /// program that Cofferdam runs in each container to start and supervise commands.
    std::string guest_repository = "cofferdam-guest";

    /// The CPUs that each pod reserves. A pod always reserves its whole memory limit.
    double cpu_request = 0.05;

    /// The most bytes that a workspace may take on the node's disk. A pod that uses more is evicted.
    std::uint64_t workspace_size = 4UL << 30U;

    /// How long a pod may wait for a node before the run fails with `errc::unschedulable`.
    std::chrono::milliseconds schedule_timeout = std::chrono::seconds{30};

    /// The protections that are left to your cluster: any of "network-policy", "pids" and "oom-group".
    ///
    /// Cofferdam enforces or checks the unlisted ones from inside the pod. If it cannot, the run fails with
    /// `errc::limit_unenforceable`. "oom-group" gives only a warning, because the memory limit holds without it.
    std::set<std::string> accepted_gaps = {};
};

/// Configures admission control, which limits how many runs proceed at once and queues the rest.
struct admission_options {
    /// Whether these limits apply. If false, every run is admitted at once, so that you can schedule runs yourself.
    bool enabled = true;

    /// The most runs that may be admitted at once. The default is 16 for each core.
    std::optional<std::size_t> max_running = {};

    /// The most bytes that the memory limits of the admitted runs may add up to. The default is 3/4 of the RAM of the
    /// engine's machine, or of this machine if the engine does not report that.
    std::optional<std::uint64_t> max_memory = {};

    /// The most runs that may wait. When one more arrives, a run fails with `errc::queue_full`.
    std::size_t max_queued = 10'000;

    /// How long a run may wait before it fails with `errc::queue_timeout`. `request::queue_timeout` overrides this.
    std::chrono::milliseconds queue_timeout = std::chrono::minutes{10};

    /// Chooses which queued run is admitted next. The default is `schedulers::first_come_first_served()`.
    std::shared_ptr<cofferdam::scheduler> scheduler = {};
};

/// Configures the pool that starts containers and keeps them ready for runs.
struct pool_options {
    /// The most containers that may exist at once, in any state and of any configuration. The default is twice
    /// `admission_options::max_running`, or 1,024 if admission control is off.
    std::optional<std::size_t> max_containers = {};

    /// The most containers that may be starting at once. The default is 2 for each core, and at least 4.
    std::optional<std::size_t> max_starting = {};

    /// The most `isolation::fresh` containers that the pool starts in advance by itself, for each container
    /// configuration. Once a configuration has been used, each run that finds no container ready makes the pool keep
    /// one more ready, up to this limit. From 2 on, warm Python runs that come back to back get two containers.
    std::size_t max_spares = 4;

    /// How long a container may stay idle before it is removed. Those that `runner::async_prewarm` asked for stay.
    std::chrono::milliseconds idle_timeout = std::chrono::minutes{1};

    /// The age after which a container is given no further runs.
    std::chrono::milliseconds lifetime = std::chrono::hours{1};
};

/// Configures policy timeouts, approvals and the audit log. See docs/reference/policy.md.
struct policy_options {
    /// How long `policy::gate::decide` may take before the request is blocked.
    std::chrono::milliseconds gate_timeout = std::chrono::seconds{30};

    /// If set, a request that needs approval may run when it has a valid token. See `<cofferdam/approvals.hpp>`.
    std::shared_ptr<policy::approvals> approvals = {};

    /// If set, this coroutine decides on each request that needs approval and has no valid token.
    ///
    /// It receives the reason that the `policy::gate` gave. While it decides, the run holds no container, no workspace
    /// and no place in the queue. The requirements of `policy::gate::decide` apply to it too.
    std::function<boost::asio::awaitable<policy::decision>(const request& req, std::string reason)> approver = {};

    /// How long `approver` may take before the request is blocked.
    std::chrono::milliseconds approver_timeout = std::chrono::minutes{15};

    /// If set, audit records are appended to this file as JSON Lines. A command starts only after the decision to allow
    /// it has been written.
    std::filesystem::path audit_log = {};

    /// Files or folders of yours that no command may reach, such as a key. A workspace or a mount that holds one is
    /// refused, and so is a copy of one. The audit log, the approvals, loaded rules and stores are guarded anyway.
    std::vector<std::filesystem::path> guarded_files = {};
};

/// Configures network access for the requests that ask for it. The limits apply to each run or each sandbox.
struct network_options {
    /// Issues the API tokens that commands receive. See `<cofferdam/tokens.hpp>`. By default the runner creates a
    /// private issuer, whose tokens only the API bridge can verify.
    std::shared_ptr<cofferdam::tokens> tokens = {};

    /// The most connections that may be open at once, from 1 to 1,000. Further connections wait. Each one buffers up to
    /// about 512 KiB. A sandbox may have as many again from `sandbox::async_connect`, which buffer up to 2 MiB.
    std::size_t max_connections = 64;

    /// The size limit for the headers of an HTTP request or response, from 1 KiB to 60 KiB.
    std::size_t max_header_bytes = 32UL << 10U;

    /// How long the API bridge, the proxy or `sandbox::async_connect` may take to connect to a server.
    std::chrono::milliseconds connect_timeout = std::chrono::seconds{20};
};

/// Configures a `runner`.
struct options {
    /// Constructs the default options. Declaring this keeps the type from being an aggregate, which g++ 12 would
    /// destroy twice in `runner{co_await this_coro::executor, gate, {...}}`.
    options() = default;

    /// The engine that runs the containers.
    engine_kind engine = engine_kind::docker_cli;

    /// The name or path of the Docker client. It may also be `podman`.
    std::string docker_program = "docker";

    /// The address of the Docker engine. If empty, `DOCKER_HOST` is used, and failing that the engine's default.
    std::string docker_host;

    /// The folder in which `engine_kind::oci` keeps images and containers. If empty, `COFFERDAM_IMAGE_STORE` is used,
    /// and failing that /var/lib/cofferdam/oci for root, and ~/.local/share/cofferdam/oci for another account.
    std::filesystem::path image_store;

    /// The settings that apply when `engine` is `engine_kind::kubernetes`.
    kubernetes_options kubernetes;

    /// The engine's name for an alternative container runtime, such as gVisor or Kata. On Kubernetes this names a
    /// RuntimeClass, and for `engine_kind::oci` the program crun or runc. If empty, the engine's default is used.
    std::string runtime;

    /// Whether to always copy workspaces into and out of containers instead of mounting them. A workspace that the
    /// engine cannot mount is copied in any case.
    bool copy_workspaces = false;

    /// Whether containers on this machine may talk to the runner over a dedicated socket, which is faster than going
    /// through the engine.
    bool direct_channel = true;

    /// Whether commands may run directly on the host, with no isolation, if there is no engine: its client or socket
    /// is missing, or refuses connections. An engine that is slow, or has answered this runner before, is never
    /// replaced by the host. Use this for development only.
    bool allow_unsandboxed = false;

    /// When images are pulled. A pull needs `docker_program`, or skopeo on `engine_kind::oci`, whose credentials it
    /// uses. Its time does not count towards a command's timeout or `start_timeout`.
    pull_policy pull = pull_policy::never;

    /// If set, this function is called with each line of the progress of a pull or an import, in which control
    /// characters are escaped. It is called on the runner's strand, so it must not block. Exceptions that it throws are
    /// logged and ignored.
    std::function<void(std::string_view image, std::string_view line)> on_pull_progress;

    /// How long the engine may take to answer a probe. See `runner::async_probe`.
    std::chrono::milliseconds probe_timeout = std::chrono::seconds{5};

    /// How long a container may take to start.
    std::chrono::milliseconds start_timeout = std::chrono::seconds{60};

    /// How long killing a container may take, and how long removing one may take.
    std::chrono::milliseconds stop_timeout = std::chrono::seconds{30};

    /// How long pulling an image may take.
    std::chrono::milliseconds pull_timeout = std::chrono::minutes{30};

    /// How long a snapshot or a fork may wait for a sandbox's commands to end, and how long saving or removing one may
    /// take.
    std::chrono::milliseconds snapshot_timeout = std::chrono::minutes{30};

    /// The size limit for a script.
    std::size_t max_script_bytes = 16UL << 20U;

    /// The size limit for `request::input`, and for each `request::file`.
    std::size_t max_input_bytes = 256UL << 20U;

    /// The size limit for a file that is read, collected or edited.
    std::size_t max_read_bytes = 64UL << 20U;

    /// The size limit for all the files that one run collects. It is never below `max_read_bytes`.
    std::size_t max_collect_bytes = 256UL << 20U;

    /// The size limit for a file tree that is copied out of a container, for the changes to a copied workspace, and for
    /// what a fork or a snapshot copies besides the root file system.
    std::uint64_t max_copy_bytes = 1UL << 30U;

    /// The most paths in a file tree that is copied out of a container, or in a copied workspace.
    std::uint64_t max_copy_entries = 100'000;

    /// The longest `request::timeout` or `request::termination_grace` that is valid.
    std::chrono::milliseconds max_timeout = std::chrono::hours{24};

    /// Whether a request for `isolation::reuse` or `isolation::clean` is invalid without a `request::tenant`.
    bool require_tenant = false;

    policy_options policy;       ///< Policy timeouts, approvals and the audit log.
    network_options network;     ///< API tokens and connection limits.
    admission_options admission; ///< Concurrency limits and the queue.
    pool_options pool;           ///< The container pool's limits.

    /// If set, this logger receives container starts, removals and failures, and each run's end. It never receives a
    /// command, its environment or its output.
    std::shared_ptr<spdlog::logger> logger;

    /// If set, this function is called as each run progresses, and as a sandbox opens and closes. It is called on the
    /// runner's strand, so it must not block. Exceptions that it throws are logged and ignored.
    std::function<void(const run_event&)> observer;
};

} // namespace cofferdam
