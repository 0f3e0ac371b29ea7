#include "cli/option_groups.hpp"

#include "base/encoding.hpp"
#include "cli/units.hpp"
#include "posix/files.hpp"

#include <cofferdam/tokens.hpp>

#include <boost/algorithm/string/trim.hpp>
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <fcntl.h>

namespace cofferdam::cli {
namespace {

std::uint64_t parse_positive(const std::string& text) {
    const auto count = parse_count(text);
    return count > 0 ? count : throw std::invalid_argument{"must be at least 1"};
}

/// A secret on the command line would be seen by every user of the machine.
std::string read_secret(const std::string& path) {
    try {
        std::string text{without_byte_order_mark(read_rest(open_file(path, O_RDONLY), path, 64UL << 10U))};
        return text.erase(text.find_last_not_of("\r\n") + 1);
    } catch (const std::system_error& thrown) {
        throw std::invalid_argument{thrown.what()};
    }
}

void read_headers(const std::string& path, std::map<std::string, std::string>& headers) {
    std::istringstream lines{read_secret(path)};
    std::size_t number = 1;
    for (std::string line; std::getline(lines, line); ++number) {
        boost::algorithm::trim(line);
        if (const auto colon = line.find(':'); colon != std::string::npos) {
            auto& value = headers[line.substr(0, colon)];
            value += (value.empty() ? "" : ", ") + boost::algorithm::trim_copy(line.substr(colon + 1));
        } else if (!line.empty()) {
            throw std::invalid_argument{"line " + std::to_string(number) + " of " + quote(path) +
                                        " is not 'Name: value'"};
        }
    }
}

void add_kubernetes_options(CLI::App& group, kubernetes_options& cluster) {
    add(group, "--kubectl", "PROGRAM", "The client (kubectl)", into(cluster.kubectl, not_empty));
    add(group, "--context", "NAME", "Of the kubeconfig", into(cluster.context, not_empty));
    add(group, "--namespace", "NAME", "For the pods", into(cluster.name_space, not_empty));
    add(group, "--node-selector", "LABEL=VALUE", "May be repeated", onto(cluster.node_selector));
    add(group, "--toleration", "KEY[=VALUE][:EFFECT]", "May be repeated", onto(cluster.tolerations));
    add(group, "--pull-secret", "NAME", "May be repeated", onto(cluster.pull_secrets));
    add(group, "--guest-repository", "NAME", "Of the guest's image (cofferdam-guest)",
        into(cluster.guest_repository, not_empty));
    add(group, "--cpu-request", "NUMBER", "What a pod reserves (0.05)", into(cluster.cpu_request, parse_number));
    add(group, "--pod-workspace-size", "SIZE", "A workspace's room on the node's disk (4g)",
        into(cluster.workspace_size, parse_size));
    add(group, "--schedule-timeout", "TIME", "For a node to take a pod (30s)",
        into(cluster.schedule_timeout, parse_duration));
    add(group, "--accept-gap", "NAME", "Leave network-policy, pids or oom-group to the cluster",
        onto(cluster.accepted_gaps));
}

void add_limit_options(CLI::App& command, invocation& given) {
    auto& asked = given.asked;
    add(command, "--timeout", "TIME", "From the command's start (30s)", into(asked.timeout, parse_duration));
    add(command, "--grace", "TIME", "Send SIGTERM this long before killing (0s)",
        into(asked.termination_grace, parse_duration));
    add(command, "--memory", "SIZE", "Memory, with no swap, or none (512m)", into(asked.memory, or_none(parse_size)));
    add(command, "--cpus", "NUMBER", "CPUs, or none (1)", into(asked.cpus, or_none(parse_number)));
    add(command, "--pids", "COUNT", "Processes and threads, or none (100)", into(asked.pids, or_none(parse_count)));
    add(command, "--file-size", "SIZE", "The largest file, or none (1g)", into(asked.file_size, or_none(parse_size)));
    add(command, "--scratch-size", "SIZE", "Each in-memory folder (64m)", into(asked.scratch_size, parse_size));
    command.add_flag_callback(
        "--scratch-noexec", [&asked] { asked.scratch_executable = false; }, "Forbid executing from in-memory folders");
    add(command, "--output-limit", "SIZE", "What a result keeps of each stream (1m)",
        into(asked.output_limit, parse_size));
    command.add_flag_callback(
        "--stop-at-output-limit", [&asked] { asked.on_overflow = overflow::stop; }, "Kill a command that writes more");
    add(command, "--max-script", "SIZE", "The longest script (16m)", into(given.runner.max_script_bytes, parse_size));
    add(command, "--max-timeout", "TIME", "The longest timeout (24h)", into(given.runner.max_timeout, parse_duration));
}

} // namespace

void add_engine_options(CLI::App& command, options& runner) {
    add(command, "--engine", "NAME", "docker-cli (default), docker-api, kubernetes, or host with --allow-unsandboxed",
        into(runner.engine, one_of<engine_kind>({{"docker-cli", engine_kind::docker_cli},
                                                 {"docker-api", engine_kind::docker_api},
                                                 {"kubernetes", engine_kind::kubernetes},
                                                 {"host", engine_kind::host}})));
    add(command, "--docker", "PROGRAM", "The client: docker (default) or podman", into(runner.docker_program));
    add(command, "--runtime", "NAME", "Such as runsc; on Kubernetes, a RuntimeClass", into(runner.runtime, not_empty));
    add_kubernetes_options(*command.add_option_group("Kubernetes"), runner.kubernetes);
    add(command, "--start-timeout", "TIME", "For starting a container (60s)",
        into(runner.start_timeout, parse_duration));
    add(command, "--stop-timeout", "TIME", "For killing or removing one (30s)",
        into(runner.stop_timeout, parse_duration));
    command.add_flag_callback(
        "--no-direct-channel", [&runner] { runner.direct_channel = false; },
        "Talk to containers only through the engine");
    command.add_flag_callback(
        "--verbose",
        [&runner] {
            runner.logger =
                std::make_shared<spdlog::logger>("cofferdam", std::make_shared<spdlog::sinks::stderr_sink_mt>());
            runner.logger->set_level(spdlog::level::debug);
        },
        "Log the containers' comings and goings on stderr");
}

void add_image_option(CLI::App& command, invocation& given) {
    add(command, "--image", "NAME", "The image (" + std::string{default_image} + ")", into(given.asked.image));
}

void add_run_options(CLI::App& command, invocation& given) {
    auto& asked = given.asked;
    add_engine_options(command, given.runner);
    add_image_option(command, given);
    add(command, "--workspace", "DIR", "The one host folder that commands see", into(asked.workspace));
    command.add_flag_callback(
        "--read-only", [&asked] { asked.workspace_access = access::read_only; }, "Mount the workspace read-only");
    add(command, "--workspace-mount", "PATH", "Where commands see it (" + asked.workspace_mount + ")",
        into(asked.workspace_mount));
    add(command, "--isolation", "MODE", "fresh (default) or reuse",
        into(asked.isolation, one_of<isolation>({{"fresh", isolation::fresh}, {"reuse", isolation::reuse}})));
    add(command, "--cwd", "PATH", "The working directory, inside the container", into(asked.cwd));
    add(command, "-e,--env", "NAME=VALUE", "A variable; may be repeated", onto(asked.env));
    command.add_flag("--copy-workspace", given.runner.copy_workspaces, "Never mount it: have its changes travel");
    add_limit_options(command, given);
    command.add_flag("--allow-unsandboxed", given.runner.allow_unsandboxed,
                     "For development: run on the host, with no isolation, if no engine answers");
}

void add_serving_options(CLI::App& command, invocation& given) {
    auto& runner = given.runner;
    add(command, "-j,--jobs", "COUNT", "Runs at once (2 for each core, at least 4)",
        into(runner.admission.max_running, parse_positive));
    add(command, "--prewarm", "COUNT", "Containers to keep started ahead (0)", into(given.prewarm, parse_count));
    add(command, "--max-memory", "SIZE", "For all the runs at once (3/4 of the RAM)",
        into(runner.admission.max_memory, parse_size));
    add(command, "--max-queued", "COUNT", "Requests that may wait (10000)",
        into(runner.admission.max_queued, parse_positive));
    add(command, "--sandbox-idle", "TIME", "A sandbox closes after this long unused (10m)",
        into(given.sandbox.idle_timeout, parse_duration));
    add(command, "--sandbox-lifetime", "TIME", "And this long after it opened (4h)",
        into(given.sandbox.lifetime, parse_duration));
    add(command, "--max-stdin", "SIZE", "The longest stdin (256m)", into(runner.max_input_bytes, parse_size));
    add(command, "--max-line", "SIZE", "The longest line (384m)", into(given.max_line, parse_size));
    // The parser recurses.
    command.add_option("--max-depth", given.max_depth, "The deepest JSON (32)")->check(CLI::Range(1, 1000));
}

void add_policy_options(CLI::App& command, invocation& given) {
    add(command, "--policy", "FILE", "Rules that allow, block or require approval (allow all)",
        into(given.policy_file, not_empty))
        ->multi_option_policy(CLI::MultiOptionPolicy::Throw);
    add(command, "--approvals", "DIR", "Accept approval tokens; their key is kept here",
        into(given.approvals_folder, not_empty));
    add(command, "--audit-log", "FILE", "Append each decision and outcome, as JSON Lines",
        into(given.runner.policy.audit_log, not_empty));
    add(command, "--intent", "TEXT", "For the audit log: what the commands are for", into(given.asked.intent));
    add(command, "--workflow-state", "TEXT", "For the audit log: where the workflow stands",
        into(given.asked.workflow_state));
}

void add_network_options(CLI::App& command, invocation& given) {
    auto& network = given.asked.network;
    add(command, "--api-bridge", "URL", "Let commands call this HTTP API, with a token", into(network.api_bridge));
    add(command, "--api-method", "METHOD", "Only this method; may be repeated", onto(network.api_methods));
    add(command, "--api-path", "PREFIX", "Only paths at or below this; may be repeated", onto(network.api_paths));
    add(command, "--api-headers", "FILE", "'Name: value' lines that the bridge adds, unseen by commands",
        [&network](const std::string& path) { read_headers(path, network.api_headers); });
    add(command, "--allow-host", "HOST[:PORT]", "Let commands reach it, or *.DOMAIN, through a proxy; may be repeated",
        onto(network.allowed_hosts));
    add(command, "--network", "NAME", "Join this Docker bridge network", into(network.name));
    add(command, "--token-key", "FILE", "The key that signs tokens (a random one)", [&given](const std::string& path) {
        given.runner.network.tokens = std::make_shared<tokens>(read_secret(path));
    });
    add(command, "--token-audience", "TEXT", "The tokens' audience (cofferdam)", into(network.token_audience));
    add(command, "--token-scope", "WORD", "A scope for the tokens; may be repeated", onto(network.token_scopes));
    add(command, "--max-connections", "COUNT", "Of one run, through the bridge and the proxy (64)",
        into(given.runner.network.max_connections, parse_positive));
}

void add_store_options(CLI::App& command, invocation& given) {
    auto& limits = given.store_limits;
    auto* store =
        add(command, "--store", "FILE", "The SQLite database of stored workspaces", into(given.store_file, not_empty));
    add(command, "--tenant", "ID", "Whom it is for; with --store, whose workspace", into(given.asked.tenant));
    add(command, "--store-folders", "DIR", "Where workspaces are laid out (FILE-folders)",
        into(given.store_folders, not_empty))
        ->needs(store);
    add(command, "--max-workspace-size", "SIZE", "Of one stored workspace (1g)", into(limits.bytes, parse_size))
        ->needs(store);
    add(command, "--max-workspace-files", "COUNT", "Its files, folders and links (100000)",
        into(limits.entries, parse_count))
        ->needs(store);
    add(command, "--max-workspace-depth", "COUNT", "The names in one of its paths (64)",
        into(limits.depth, parse_positive))
        ->needs(store);
}

} // namespace cofferdam::cli
