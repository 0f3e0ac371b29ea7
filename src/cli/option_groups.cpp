#include "cli/option_groups.hpp"

#include "base/units.hpp"
#include "cli/header_file.hpp"
#include "cli/option_tools.hpp"
#include "cli/stderr_logger.hpp"

#include <cofferdam/tokens.hpp>

namespace cofferdam::cli {
namespace {

void add_kubernetes_options(CLI::App& group, kubernetes_options& cluster) {
    add_option(group, "--kubectl", "PROGRAM", "The client (kubectl)", assign_to(cluster.kubectl, not_empty));
    add_option(group, "--context", "NAME", "Of the kubeconfig", assign_to(cluster.context, not_empty));
    add_option(group, "--namespace", "NAME", "For the pods", assign_to(cluster.name_space, not_empty));
    add_option(group, "--node-selector", "LABEL=VALUE", "May be repeated", append_to(cluster.node_selector));
    add_option(group, "--toleration", "KEY[=VALUE][:EFFECT]", "May be repeated", append_to(cluster.tolerations));
    add_option(group, "--pull-secret", "NAME", "May be repeated", append_to(cluster.pull_secrets));
    add_option(group, "--guest-repository", "NAME", "Of the guest's image (cofferdam-guest)",
               assign_to(cluster.guest_repository, not_empty));
    add_option(group, "--cpu-request", "NUMBER", "What a pod reserves (0.05)",
               assign_to(cluster.cpu_request, parse_number));
    add_option(group, "--pod-workspace-size", "SIZE", "A workspace's room on the node's disk (4g)",
               assign_to(cluster.workspace_size, parse_size));
    add_option(group, "--schedule-timeout", "TIME", "For a node to take a pod (30s)",
               assign_to(cluster.schedule_timeout, parse_duration));
    add_option(group, "--accept-gap", "NAME", "Leave network-policy, pids or oom-group to the cluster",
               append_to(cluster.accepted_gaps));
}

} // namespace

void add_engine_options(CLI::App& command, options& runner) {
    add_option(command, "--engine", "NAME",
               "docker-cli (default), docker-api, oci, kubernetes, or host with --allow-unsandboxed",
               assign_to(runner.engine, one_of<engine_kind>({{"docker-cli", engine_kind::docker_cli},
                                                             {"docker-api", engine_kind::docker_api},
                                                             {"oci", engine_kind::oci},
                                                             {"kubernetes", engine_kind::kubernetes},
                                                             {"host", engine_kind::host}})));
    add_option(command, "--docker", "PROGRAM", "The client: docker (default) or podman",
               assign_to(runner.docker_program));
    add_option(command, "--docker-host", "ADDRESS", "The engine's address, in place of DOCKER_HOST",
               assign_to(runner.docker_host, not_empty));
    add_option(command, "--image-store", "DIR", "Where the oci engine keeps images and containers",
               assign_to(runner.image_store, not_empty));
    add_option(command, "--runtime", "NAME", "Such as runsc; on oci, crun or runc; on Kubernetes, a RuntimeClass",
               assign_to(runner.runtime, not_empty));
    add_kubernetes_options(*command.add_option_group("Kubernetes"), runner.kubernetes);
    add_option(command, "--probe-timeout", "TIME", "For the engine's first answer (5s)",
               assign_to(runner.probe_timeout, parse_duration));
    add_option(command, "--start-timeout", "TIME", "For starting a container (60s)",
               assign_to(runner.start_timeout, parse_duration));
    add_option(command, "--stop-timeout", "TIME", "For killing or removing one (30s)",
               assign_to(runner.stop_timeout, parse_duration));
    command.add_flag_callback(
        "--no-direct-channel", [&runner] { runner.direct_channel = false; },
        "Talk to containers only through the engine");
    command.add_flag_callback(
        "--verbose", [&runner] { runner.logger = make_stderr_logger(); },
        "Log the start and end of each container on stderr");
}

void add_run_options(CLI::App& command, invocation& args) {
    add_engine_options(command, args.runner_options);
    add_setting_options(command, args);
    command.add_flag("--copy-workspace", args.runner_options.copy_workspaces,
                     "Copy the workspace in and its changes out; never mount it");
    add_option(command, "--max-script", "SIZE", "The longest script (16m)",
               assign_to(args.runner_options.max_script_bytes, parse_size));
    add_option(command, "--max-timeout", "TIME", "The longest timeout (24h)",
               assign_to(args.runner_options.max_timeout, parse_duration));
    command.add_flag("--allow-unsandboxed", args.runner_options.allow_unsandboxed,
                     "For development: run on the host, with no isolation, if there is no engine");
}

void add_serving_options(CLI::App& command, invocation& args) {
    auto& runner = args.runner_options;
    add_option(command, "-j,--jobs", "COUNT", "Runs at once (2 for each core, at least 4)",
               assign_to(runner.admission.max_running, parse_positive));
    add_option(command, "--prewarm", "COUNT", "Containers to keep started ahead (0)",
               assign_to(args.prewarm, parse_count));
    add_option(command, "--max-memory", "SIZE", "For all the runs at once (3/4 of the engine's RAM)",
               assign_to(runner.admission.max_memory, parse_size));
    add_option(command, "--max-queued", "COUNT", "Requests that may wait (10000)",
               assign_to(runner.admission.max_queued, parse_positive));
    add_option(command, "--sandbox-idle", "TIME", "A sandbox closes after this long unused (10m)",
               assign_to(args.sandbox.idle_timeout, parse_duration));
    add_option(command, "--sandbox-lifetime", "TIME", "And this long after it opened (4h)",
               assign_to(args.sandbox.lifetime, parse_duration));
    add_option(command, "--sandbox-cpu", "TIME", "And once its processes have used this much CPU time",
               assign_to(args.sandbox.cpu_budget, parse_duration));
    command.add_flag("--require-tenant", runner.require_tenant, "Refuse reuse and clean to a request with no tenant");
    add_option(command, "--max-stdin", "SIZE", "The longest stdin (256m)",
               assign_to(runner.max_input_bytes, parse_size));
    add_option(command, "--max-line", "SIZE", "The longest line (384m)", assign_to(args.max_line, parse_size));
    // The JSON parser recurses, so the depth must be bounded.
    command.add_option("--max-depth", args.max_depth, "The deepest JSON (32)")->check(CLI::Range(1, 1000));
}

void add_tool_options(CLI::App& command, invocation& args) {
    add_option(command, "--tool-budget", "SIZE", "The output that one call of a tool gives the model (16k)",
               assign_to(args.tool_budget, parse_size));
    add_option(command, "--tool-timeout", "TIME", "The longest timeout that a call is offered (55s) and gets (2m)",
               assign_to(args.tool_timeout, parse_duration));
    command.add_flag_callback(
        "--no-python", [&args] { args.python_tool = false; }, "Leave out the tool python_execute");
    command.add_flag("--persistent-shell", args.persistent_shell,
                     "Keep one sandbox, with a shell and an interpreter, for all calls of the tools");
}

void add_scheduler_option(CLI::App& command, invocation& args) {
    add_option(command, "--scheduler", "NAME",
               "Which queued run goes next: first-come (default), priority or fair-share",
               assign_to(args.runner_options.admission.scheduler,
                         one_of<std::shared_ptr<scheduler>>({{"first-come", schedulers::first_come_first_served()},
                                                             {"priority", schedulers::by_priority()},
                                                             {"fair-share", schedulers::fair_share()}})));
}

void add_trust_option(CLI::App& command, invocation& args) {
    command.add_flag("--trust-requests", args.trust_requests,
                     "Let a request go beyond these options: any tenant, image, user, network, limit or host path");
}

void add_policy_options(CLI::App& command, invocation& args) {
    add_option(command, "--policy", "FILE", "Rules that allow, block or require approval (allow all)",
               assign_to(args.policy_file, not_empty))
        ->multi_option_policy(CLI::MultiOptionPolicy::Throw);
    add_option(command, "--approvals", "DIR", "Accept approval tokens; their key is kept here",
               assign_to(args.approvals_folder, not_empty));
    add_option(command, "--audit-log", "FILE", "Append each decision and outcome, as JSON Lines",
               assign_to(args.runner_options.policy.audit_log, not_empty));
}

void add_network_options(CLI::App& command, invocation& args) {
    add_option(command, "--token-key", "FILE", "The key that signs tokens (a random one)",
               [&args](const std::string& path) {
                   args.runner_options.network.tokens = std::make_shared<tokens>(read_secret(path));
                   args.runner_options.policy.guarded_files.emplace_back(path);
               });
    add_option(command, "--max-connections", "COUNT", "Of one run, through the bridge and the proxy (64)",
               assign_to(args.runner_options.network.max_connections, parse_positive));
}

void add_store_options(CLI::App& command, invocation& args) {
    auto& limits = args.store_limits;
    auto* store = add_option(command, "--store", "FILE", "The SQLite database of stored workspaces",
                             assign_to(args.store_file, not_empty));
    add_option(command, "--store-folders", "DIR", "Where workspaces are checked out (FILE-folders)",
               assign_to(args.store_folders, not_empty))
        ->needs(store);
    add_option(command, "--max-workspace-size", "SIZE", "Of one stored workspace (1g)",
               assign_to(limits.bytes, parse_size))
        ->needs(store);
    add_option(command, "--max-workspace-files", "COUNT", "Its files, folders and links (100000)",
               assign_to(limits.entries, parse_count))
        ->needs(store);
    add_option(command, "--max-workspace-depth", "COUNT", "The names in one of its paths (64)",
               assign_to(limits.depth, parse_positive))
        ->needs(store);
    add_option(command, "--workspace-ignore", "PATTERN", "What is never stored, such as node_modules; may be repeated",
               append_to(limits.ignored))
        ->needs(store);
}

} // namespace cofferdam::cli
