// The options of a service and of its keys.

#include "base/units.hpp"
#include "cli/option_groups.hpp"
#include "cli/option_tools.hpp"
#include "request/setting.hpp"

namespace cofferdam::cli {

CLI::Option* add_key_file_option(CLI::App& command, invocation& args) {
    return add_option(command, "--keys", "FILE", "The hashes and bounds of the service's keys",
                      assign_to(args.key_file, not_empty));
}

void add_service_options(CLI::App& command, invocation& args) {
    auto& listener = args.listener;
    auto& group = *command.add_option_group("Service");
    auto* listen = add_option(group, "--listen", "HOST:PORT", "Serve HTTP there, in place of stdio; port 0 picks one",
                              assign_to(listener.address, not_empty));
    listen->needs(add_key_file_option(group, args));
    auto* certificate = add_option(group, "--tls-cert", "FILE", "The certificate and its chain, in PEM",
                                   assign_to(listener.certificate_file, not_empty));
    certificate->needs(add_option(group, "--tls-key", "FILE", "Its private key, in PEM",
                                  assign_to(listener.private_key_file, not_empty))
                           ->needs(certificate));
    group.add_flag("--behind-proxy", listener.behind_proxy, "Listen beyond loopback without TLS, since a proxy has it");
    auto* peers = add_option(group, "--peers", "HOST:PORT", "A name with the addresses of replicas; may be repeated",
                             append_to(listener.peers));
    add_option(group, "--advertise", "IP:PORT", "Which of those addresses is this replica's (that of --listen)",
               assign_to(listener.advertised, not_empty))
        ->needs(peers);
    add_option(group, "--drain-delay", "TIME", "How long to go on accepting after SIGTERM (0s)",
               assign_to(listener.drain_delay, parse_duration));
    add_option(group, "--drain-timeout", "TIME", "How long the calls in progress then have (30s)",
               assign_to(listener.drain_timeout, parse_duration));
    add_option(group, "--max-clients", "COUNT", "Connections at once (10000)",
               assign_to(listener.max_connections, parse_positive));
    add_option(group, "--cores", "COUNT", "The cores that commands share, if they run elsewhere (this machine's)",
               assign_to(args.cores, parse_positive));
    add_option(group, "--max-body", "SIZE", "The longest body of an HTTP request (64m)",
               assign_to(args.max_body, parse_size));
    add_option(group, "--languages", "FILE", "Further languages for /run_code",
               assign_to(args.languages_file, not_empty));
    add_tool_options(group, args);
    for (auto* option : group.get_options()) {
        if (option != listen && option != group.get_help_ptr()) {
            option->needs(listen);
        }
    }
    // A key takes the place of trust and of a tenant, and a host folder would be shared by all tenants.
    for (const auto* name : {"--trust-requests", "--scheduler", "--tenant", "--workspace"}) {
        listen->excludes(command.get_option(name));
    }
}

void add_new_key_options(CLI::App& command, invocation& args) {
    auto& key = args.new_key;
    add_setting_option(command, args, "tenant");
    command.get_option("--tenant")->required();
    add_option(command, "--allow-image", "PATTERN",
               "Images besides the default one, such as 'python:*'; may be repeated", append_to(key.images));
    add_option(command, "--allow-snapshot", "PATTERN", "Images that it may save, use and remove; may be repeated",
               append_to(key.snapshots));
    command.add_flag("--allow-root", key.allows_root, "Any user, a writable root, and images as built");
    command.add_flag("--operator", key.is_operator, "The whole service's statistics, and its images and networks");
    add_option(command, "--max-runs", "COUNT", "The tenant's runs at once; others queue (its share)",
               assign_to(key.limits.runs, parse_count));
    add_option(command, "--max-sandboxes", "COUNT", "The tenant's open sandboxes (its share)",
               assign_to(key.limits.sandboxes, parse_count));
    add_option(command, "--max-workspaces", "COUNT", "The tenant's named stored workspaces and snapshots (100)",
               assign_to(key.limits.workspaces, parse_count));
    auto& bounds = *command.add_option_group("Bounds", "The most that a request may ask for (the service's options)");
    for (const auto& row : all_settings()) {
        if (service::can_bound(row)) {
            add_setting_option(bounds, args, row.name);
        }
    }
}

} // namespace cofferdam::cli
