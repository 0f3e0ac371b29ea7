#include "cli/option_groups.hpp"

#include "base/encoding.hpp"
#include "base/units.hpp"
#include "cli/application.hpp"
#include "cli/header_file.hpp"
#include "cli/option_tools.hpp"
#include "cli/stderr_logger.hpp"
#include "posix/files.hpp"
#include "rpc/request_fields.hpp"

#include <cofferdam/tokens.hpp>

#include <fcntl.h>

namespace cofferdam::cli {
namespace {

std::uint64_t parse_positive(const std::string& text) {
    const auto count = parse_count(text);
    return count > 0 ? count : throw std::invalid_argument{"must be at least 1"};
}

/// Reads a secret from a file, because every user of the machine could see one on the command line.
std::string read_secret(const std::string& path) {
    try {
        std::string text{without_byte_order_mark(read_rest(open_file(path, O_RDONLY), path, 64UL << 10U))};
        return text.erase(text.find_last_not_of("\r\n") + 1);
    } catch (const std::system_error& thrown) {
        throw std::invalid_argument{thrown.what()};
    }
}

void read_headers(const std::string& path, std::map<std::string, std::string>& headers) {
    for (const auto& warning : read_header_file(read_secret(path), path, headers)) {
        print_message("warning: " + warning);
    }
}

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

void add_limit_options(CLI::App& command, invocation& args) {
    auto& settings = args.settings;
    add_option(command, "--timeout", "TIME", "From the command's start (30s)",
               assign_to(settings.timeout, parse_duration));
    add_option(command, "--cpu-time", "TIME", "Of all the command's processes together (none)",
               assign_to(settings.cpu_time, or_none(parse_duration)));
    add_option(command, "--deadline", "TIME", "From submission to result, with every wait (none)",
               assign_to(settings.deadline, or_none(parse_duration)));
    add_option(command, "--grace", "TIME", "Send SIGTERM this long before killing (0s)",
               assign_to(settings.termination_grace, parse_duration));
    add_option(command, "--memory", "SIZE", "Memory, with no swap, or none (512m)",
               assign_to(settings.memory, or_none(parse_size)));
    add_option(command, "--cpus", "NUMBER", "CPUs, or none (1)", assign_to(settings.cpus, or_none(parse_number)));
    add_option(command, "--pids", "COUNT", "Processes and threads, or none (100)",
               assign_to(settings.pids, or_none(parse_count)));
    add_option(command, "--file-size", "SIZE", "The largest file (none)", [&settings](const std::string& text) {
        settings.file_size = or_none(parse_size)(text);
        settings.given.file_size = true;
    });
    add_option(command, "--disk", "SIZE", "What a run or sandbox may add to the host's disk, or none (10g)",
               assign_to(settings.disk, or_none(parse_size)));
    add_option(command, "--stack-size", "SIZE", "Each process's stack (the engine's default)",
               assign_to(settings.stack_size, parse_size));
    add_option(command, "--scratch-size", "SIZE", "Each in-memory folder (64m)",
               assign_to(settings.scratch_size, parse_size));
    command.add_flag_callback(
        "--scratch-noexec", [&settings] { settings.scratch_executable = false; },
        "Forbid executing from in-memory folders");
    add_option(command, "--output-limit", "SIZE", "What a result keeps of each stream (1m)",
               assign_to(settings.output_limit, parse_size));
    command.add_flag_callback(
        "--stop-at-output-limit", [&settings] { settings.on_overflow = overflow::stop; },
        "Kill a command that writes more");
    add_option(command, "--max-script", "SIZE", "The longest script (16m)",
               assign_to(args.runner_options.max_script_bytes, parse_size));
    add_option(command, "--max-timeout", "TIME", "The longest timeout (24h)",
               assign_to(args.runner_options.max_timeout, parse_duration));
}

} // namespace

void add_engine_options(CLI::App& command, options& runner) {
    add_option(command, "--engine", "NAME",
               "docker-cli (default), docker-api, kubernetes, or host with --allow-unsandboxed",
               assign_to(runner.engine, one_of<engine_kind>({{"docker-cli", engine_kind::docker_cli},
                                                             {"docker-api", engine_kind::docker_api},
                                                             {"kubernetes", engine_kind::kubernetes},
                                                             {"host", engine_kind::host}})));
    add_option(command, "--docker", "PROGRAM", "The client: docker (default) or podman",
               assign_to(runner.docker_program));
    add_option(command, "--docker-host", "ADDRESS", "The engine's address, in place of DOCKER_HOST",
               assign_to(runner.docker_host, not_empty));
    add_option(command, "--runtime", "NAME", "Such as runsc; on Kubernetes, a RuntimeClass",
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

void add_image_option(CLI::App& command, invocation& args) {
    add_option(command, "--image", "NAME", "The image (" + std::string{default_image} + ")",
               assign_to(args.settings.image));
}

void add_run_options(CLI::App& command, invocation& args) {
    auto& settings = args.settings;
    add_engine_options(command, args.runner_options);
    add_image_option(command, args);
    add_option(command, "--user", "NAME|UID[:GID]", "Whom commands run as, which may be root",
               assign_to(settings.user, not_empty));
    command.add_flag("--writable-root", settings.writable_root, "Let commands write to the root file system");
    command.add_flag("--as-built", settings.as_built,
                     "Use the image's own user, HOME, variables and working directory, on a writable root");
    add_option(command, "--workspace", "DIR", "The host folder that commands work in", assign_to(settings.workspace));
    command.add_flag_callback(
        "--read-only", [&settings] { settings.workspace_access = access::read_only; }, "Mount the workspace read-only");
    add_option(command, "--workspace-mount", "PATH", "Where commands see it (" + settings.workspace_mount + ")",
               assign_to(settings.workspace_mount));
    add_option(command, "--mount", "DIR:PATH", "A host folder that commands see read-only at PATH; may be repeated",
               [&settings](const std::string& text) {
                   const auto colon = text.rfind(':');
                   if (colon == std::string::npos || !text.substr(colon + 1).starts_with('/')) {
                       throw std::invalid_argument{quote(text) +
                                                   " is not DIR:PATH, with an absolute PATH and no options"};
                   }
                   settings.mounts.insert_or_assign(text.substr(colon + 1), text.substr(0, colon));
               });
    add_option(command, "--isolation", "MODE", "fresh (default), clean or reuse",
               assign_to(settings.isolation, one_of(rpc::isolation_names())));
    add_option(command, "--preload", "MODULE", "A module that warm Python imports ahead; may be repeated",
               append_to(settings.preload));
    add_option(command, "--cwd", "PATH", "The working directory, inside the container", assign_to(settings.cwd));
    add_option(command, "-e,--env", "NAME=VALUE", "A variable; may be repeated", append_to(settings.env));
    command.add_flag("--merge-output", settings.merge_output, "Send stderr to stdout, in the order of writing");
    command.add_flag("--copy-workspace", args.runner_options.copy_workspaces,
                     "Copy the workspace in and its changes out; never mount it");
    add_limit_options(command, args);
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
    command.add_flag("--require-tenant", runner.require_tenant, "Refuse reuse and clean to a request with no tenant");
    add_option(command, "--max-stdin", "SIZE", "The longest stdin (256m)",
               assign_to(runner.max_input_bytes, parse_size));
    add_option(command, "--max-line", "SIZE", "The longest line (384m)", assign_to(args.max_line, parse_size));
    // The JSON parser recurses, so the depth must be bounded.
    command.add_option("--max-depth", args.max_depth, "The deepest JSON (32)")->check(CLI::Range(1, 1000));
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
    add_option(command, "--intent", "TEXT", "For the audit log: what the commands are for",
               assign_to(args.settings.intent));
    add_option(command, "--workflow-state", "TEXT", "For the audit log: where the workflow stands",
               assign_to(args.settings.workflow_state));
}

void add_network_options(CLI::App& command, invocation& args) {
    auto& network = args.settings.network;
    add_option(command, "--api-bridge", "URL", "Let commands call this HTTP API, with a token",
               assign_to(network.api_bridge));
    add_option(command, "--api-method", "METHOD", "Only this method; may be repeated", append_to(network.api_methods));
    add_option(command, "--api-path", "PREFIX", "Only paths at or below this; may be repeated",
               append_to(network.api_paths));
    add_option(command, "--api-headers", "FILE", "'Name: value' lines that the bridge adds, unseen by commands",
               [&args](const std::string& path) {
                   read_headers(path, args.settings.network.api_headers);
                   args.runner_options.policy.guarded_files.emplace_back(path);
               });
    add_option(command, "--allow-host", "HOST[:PORT]",
               "Let commands reach it, or *.DOMAIN, through a proxy; may be repeated",
               append_to(network.allowed_hosts));
    add_option(command, "--network", "NAME", "Join this Docker bridge network", assign_to(network.name));
    add_option(command, "--token-key", "FILE", "The key that signs tokens (a random one)",
               [&args](const std::string& path) {
                   args.runner_options.network.tokens = std::make_shared<tokens>(read_secret(path));
                   args.runner_options.policy.guarded_files.emplace_back(path);
               });
    add_option(command, "--token-audience", "TEXT", "The tokens' audience (cofferdam)",
               assign_to(network.token_audience));
    add_option(command, "--token-scope", "WORD", "A scope for the tokens; may be repeated",
               append_to(network.token_scopes));
    add_option(command, "--max-connections", "COUNT", "Of one run, through the bridge and the proxy (64)",
               assign_to(args.runner_options.network.max_connections, parse_positive));
}

void add_store_options(CLI::App& command, invocation& args) {
    auto& limits = args.store_limits;
    auto* store = add_option(command, "--store", "FILE", "The SQLite database of stored workspaces",
                             assign_to(args.store_file, not_empty));
    add_option(command, "--tenant", "ID", "Whom it is for; with --store, whose workspace",
               assign_to(args.settings.tenant));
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
