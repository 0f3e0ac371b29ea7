// The command line.

#include "base/units.hpp"
#include "cli/application.hpp"
#include "cli/option_groups.hpp"
#include "cli/option_tools.hpp"
#include "posix/descriptor_limit.hpp"

#include <algorithm>
#include <iostream>
#include <span>
#include <sstream>
#include <thread>

#include <fcntl.h>

namespace cofferdam::cli {
namespace {

using subcommand_handler = int (*)(const invocation&);

/// Declares the subcommands and their options, parses the arguments, and runs the selected subcommand.
class command_line {
public:
    command_line() {
        program_.require_subcommand(1);
        program_.set_version_flag("--version", "cofferdam " COFFERDAM_VERSION);
        add_running_commands();
        add_key_commands();
        add_workspace_commands();
        add_policy_commands();
        add_maintenance_commands();
        add_gc_command();
    }

    int execute(std::span<char*> arguments) {
        // CLI11 would read brackets and commas in the command's arguments as a list.
        if (arguments.size() > 1 && std::string_view{arguments[1]} == "run") {
            const auto end = std::ranges::find(arguments, std::string_view{"--"});
            has_dashes_ = end != arguments.end();
            argv_.assign(end == arguments.end() ? end : end + 1, arguments.end());
            arguments = {arguments.begin(), end};
        }
        try {
            program_.parse(static_cast<int>(arguments.size()), arguments.data());
            take_python_arguments();
        } catch (const CLI::ParseError& thrown) {
            std::ostringstream message;
            const int code = program_.exit(thrown, std::cout, message);
            std::cerr << printable(message.str(), "\n");
            return code == 0 ? 0 : exit_error;
        }
        check_combinations();
        // Open sandboxes count as runs too, so `serve` keeps the library's higher default.
        if (auto& jobs = args_.runner_options.admission.max_running; !jobs && selected_ != serve_rpc) {
            jobs = std::max(4U, 2 * std::thread::hardware_concurrency());
        }
        args_.defaults = with_command(args_.defaults);
        return args_.listener.address.empty() ? selected_(args_) : serve_network(args_);
    }

private:
    [[nodiscard]] bool runs_python() const { return python_source_ || python_file_ || python_module_; }

    /// A Python program's arguments may come without `--`, unless one could be meant as an option, such as a limit.
    void take_python_arguments() {
        const auto rest = program_.get_subcommand("run")->remaining();
        for (const auto& word : rest) {
            if (!runs_python() || word.starts_with("--") || rest.front().starts_with('-')) {
                throw CLI::ExtrasError{word +
                                           " was not expected; options come first, and put -- before a command's own",
                                       CLI::ExitCodes::ExtrasError};
            }
        }
        if (!rest.empty() && has_dashes_) {
            argv_.insert(argv_.begin(), "--");
        }
        argv_.insert(argv_.begin(), rest.begin(), rest.end());
    }

    [[nodiscard]] request with_command(const request& settings) const {
        if (python_file_) {
            return settings.with_python_file(*python_file_, argv_);
        }
        if (python_module_) {
            return settings.with_python_module(*python_module_, argv_);
        }
        if (python_source_) {
            return settings.with_python(*python_source_, argv_);
        }
        return script_ ? settings.with_script(*script_) : settings.with_argv(argv_);
    }

    CLI::App& add_command(CLI::App& parent, const std::string& name, const std::string& help,
                          subcommand_handler handler) {
        return *parent.add_subcommand(name, help)->callback([this, name, handler] {
            selected_ = handler;
            args_.verb = name;
        });
    }

    void add_pull_timeout_option(CLI::App& command) {
        add_option(command, "--pull-timeout", "TIME", "For pulling an image (30m)",
                   assign_to(args_.runner_options.pull_timeout, parse_duration));
    }

    void add_pull_options(CLI::App& command) {
        add_option(command, "--pull", "WHEN", "Pull the image: never (default), missing, or always",
                   assign_to(args_.runner_options.pull, one_of<pull_policy>({{"never", pull_policy::never},
                                                                             {"missing", pull_policy::missing},
                                                                             {"always", pull_policy::always}})));
        add_pull_timeout_option(command);
    }

    void add_running_commands() {
        auto& run_parser = add_command(program_, "run",
                                       "Run one command: -c SCRIPT, --python SOURCE, or -- PROGRAM [ARGUMENT...]", run);
        add_option(run_parser, "-c", "SCRIPT", "A script for bash", assign_to(script_));
        add_option(run_parser, "--python", "SOURCE", "A program for 'python3 -c'", assign_to(python_source_));
        add_option(run_parser, "--python-file", "PATH", "A file in the container for 'python3', before its arguments",
                   assign_to(python_file_, not_empty));
        add_option(run_parser, "--python-module", "NAME", "A module for 'python3 -m', before its arguments",
                   assign_to(python_module_, not_empty));
        run_parser.prefix_command();
        run_parser.add_flag("--json", args_.json, "Print one result as JSON, instead of the output");
        run_parser.add_flag("--raw-output", args_.raw_output, "Pass the command's control characters to a terminal");
        add_setting_option(run_parser, args_, "approval_token");

        auto& batch_parser =
            add_command(program_, "batch", "Run requests from JSON Lines; print each result as it comes", run_batch);
        batch_parser.add_option("FILE", args_.batch_file, "JSON Lines; default: stdin");
        add_option(batch_parser, "--max-sandboxes", "COUNT", "Sandboxes open at once (32)",
                   assign_to(args_.max_sandboxes, parse_count));
        add_trust_option(batch_parser, args_);
        add_serving_options(batch_parser, args_);

        auto& mcp_parser =
            add_command(program_, "mcp", "Serve the tools to a Model Context Protocol client, on stdio", serve_mcp);
        add_tool_options(mcp_parser, args_);
        mcp_parser.add_flag_callback(
            "--no-elicitation", [this] { args_.elicitation = false; }, "Never ask the client's user to approve a call");
        add_serving_options(mcp_parser, args_);

        auto& serve_parser = add_command(
            program_, "serve", "Serve runs, sandboxes and workspaces on stdio, or with --listen over HTTP", serve_rpc);
        add_trust_option(serve_parser, args_);
        add_serving_options(serve_parser, args_);
        serve_parser.get_option("--jobs")->description("Runs and open sandboxes at once (16 for each core)");
        add_scheduler_option(serve_parser, args_);
        add_option(serve_parser, "--max-read", "SIZE", "The most that one call reads of a file (64m)",
                   assign_to(args_.runner_options.max_read_bytes, parse_size));

        for (auto* command : {&batch_parser, &serve_parser}) {
            add_option(*command, "--max-collect", "SIZE", "The most that one run collects in all (256m)",
                       assign_to(args_.runner_options.max_collect_bytes, parse_size));
        }

        for (auto* command : {&run_parser, &batch_parser, &mcp_parser, &serve_parser}) {
            add_run_options(*command, args_);
            add_pull_options(*command);
            add_policy_options(*command, args_);
            add_store_options(*command, args_);
            add_network_options(*command, args_);
        }
        run_parser.get_option("--approval-token")->needs("--approvals");
        add_service_options(serve_parser, args_);
    }

    void add_key_commands() {
        auto& group = *program_.add_subcommand("key", "Manage the keys of a service")->require_subcommand(1);
        auto& add = add_command(group, "add", "Print a new key; the file holds only its hash", add_key);
        auto& list = add_command(group, "list", "List each key's id, time and tenant", list_keys);
        auto& revoke = add_command(group, "revoke", "Remove a key, which ends its work", revoke_key);
        for (auto* command : {&add, &list, &revoke}) {
            add_key_file_option(*command, args_)->required();
        }
        add_new_key_options(add, args_);
        list.add_flag("--json", args_.json, "Print JSON, with the bounds");
        add_option(revoke, "ID", "", "From 'key list', or the key itself", assign_to(args_.operand))->required();
    }

    void add_workspace_commands() {
        auto& group = *program_.add_subcommand("workspace", "Manage stored workspaces")->require_subcommand(1);
        const auto add_verb = [&](const std::string& name, const std::string& help, const std::string& operand = {}) {
            auto& command = add_command(group, name, help, manage_workspace);
            add_store_options(command, args_);
            add_setting_option(command, args_, "tenant");
            add_setting_option(command, args_, "workspace_name");
            command.get_option("--workspace-name")->needs("--tenant");
            command.get_option("--store")->required();
            command.get_option("--tenant")->required(name != "list" && name != "collect");
            if (!operand.empty()) {
                add_option(command, operand, "", "", assign_to(args_.operand, not_empty))->required();
            }
            return &command;
        };
        auto* import = add_verb("import", "Add a folder's content to a workspace", "DIR");
        auto* list = add_verb("list", "List the workspaces and snapshots; with --tenant, the files of one");
        for (auto* command : {import, list}) {
            command->add_flag("--json", args_.json, "Print JSON");
        }
        auto* fork = add_verb("fork", "Give a tenant a new workspace that is a copy", "NEW_TENANT");
        add_option(*fork, "--new-workspace-name", "NAME", "The copy's name, if it is not to be the default workspace",
                   assign_to(args_.new_workspace_name, not_empty));
        for (auto* command : {list, add_verb("export", "Write a workspace to an empty folder", "DIR"), fork,
                              add_verb("remove", "Delete a workspace, but not its snapshots")}) {
            add_option(*command, "--snapshot", "NAME", "This snapshot, instead of the workspace",
                       assign_to(args_.snapshot, not_empty));
        }
        add_verb("snapshot", "Keep a workspace as it is now", "NAME");
        add_verb("restore", "Make a workspace what a snapshot is", "NAME");
        add_verb("collect", "Delete the content that no workspace or snapshot has");
    }

    void add_policy_commands() {
        auto& group = *program_.add_subcommand("policy", "Check a policy, or approve a run")->require_subcommand(1);
        auto& check =
            add_command(group, "check", "Check a policy file; with -c, say what it makes of a script", check_policy);
        add_option(check, "FILE", "", "The policy", assign_to(args_.policy_file))->required();
        add_option(check, "-c", "SCRIPT", "A script, which is not run", assign_to(script_));

        auto& approve_parser = add_command(group, "approve", "Print a token that lets one request run once", approve);
        add_option(approve_parser, "APPROVAL_ID", "", "From the result of the refused run",
                   assign_to(args_.approval_id))
            ->required();
        add_option(approve_parser, "--approvals", "DIR", "As given to that run", assign_to(args_.approvals_folder))
            ->required();
        add_option(approve_parser, "--valid-for", "TIME", "Until the token expires (10m)",
                   assign_to(args_.valid_for, parse_duration));
    }

    void add_maintenance_commands() {
        auto& image =
            *program_.add_subcommand("image", "Build, check, pull, import or remove an image")->require_subcommand(1);
        auto& build = add_command(image, "build", "Build the image, then check it", build_image);
        auto& check = add_command(image, "check", "Check that node, python3, rg and jq work in it", check_image);
        add_engine_options(add_command(image, "guest",
                                       "Build the image that delivers the guest to pods; print its name",
                                       build_guest_image),
                           args_.runner_options);
        add_option(build, "--base", "NAME", "The base image (node:22-bookworm-slim)", assign_to(args_.base_image));
        for (auto* command : {&build, &check}) {
            add_engine_options(*command, args_.runner_options);
            add_setting_option(*command, args_, "image");
            command->add_flag("--data", args_.data_image,
                              "With numpy, pandas and matplotlib too, and by default as cofferdam-data");
        }
        auto& pull = add_command(image, "pull", "Pull an image from its registry; print its id", pull_image);
        add_option(pull, "NAME", "", "", assign_to(args_.operand))->required();
        add_engine_options(pull, args_.runner_options);
        add_pull_timeout_option(pull);
        auto& import =
            add_command(image, "import",
                        "Take an image from Docker, Podman or a file into the oci engine; print its id", import_image);
        add_option(import, "NAME", "", "With --archive, by default the archive's own names", assign_to(args_.operand));
        add_option(import, "--archive", "FILE", "From 'docker save' or 'podman save', or an OCI layout",
                   assign_to(args_.archive, not_empty));
        add_engine_options(import, args_.runner_options);
        auto& remove = add_command(image, "remove", "Remove an image of the oci engine", remove_image);
        add_option(remove, "NAME", "", "", assign_to(args_.operand))->required();
        add_engine_options(remove, args_.runner_options);
        auto& network = *program_.add_subcommand("network", "Make a network for --network")->require_subcommand(1);
        auto& create =
            add_command(network, "create", "Make an internal one; print the host's address on it", create_network);
        add_option(create, "NAME", "", "", assign_to(args_.operand))->required();
        create.add_flag("--connect-peers", args_.connect_peers, "Let its containers reach each other, across tenants");
        add_engine_options(create, args_.runner_options);
        auto& doctor_parser = add_command(program_, "doctor", "Check the engine, the limits and the image", doctor);
        add_run_options(doctor_parser, args_);
        add_pull_options(doctor_parser);
    }

    void add_gc_command() {
        auto& gc = add_command(program_, "gc", "Remove what dead processes have left", collect_garbage);
        auto* named = gc.add_flag("--snapshots", args_.snapshots.include_named,
                                  "Also remove the snapshots of sandboxes, unless they are in use");
        add_option(gc, "--older-than", "TIME", "Of those, only the ones taken at least this long ago",
                   assign_to(args_.snapshots.older_than, parse_duration))
            ->needs(named);
        add_option(gc, "--name", "NAME", "Only the snapshots saved under this name; without a tag, under any tag",
                   assign_to(args_.snapshots.name, not_empty))
            ->needs(named);
        add_engine_options(gc, args_.runner_options);
    }

    void check_combinations() const {
        const auto refuse_if = [](bool wrong, const char* cause) {
            if (wrong) {
                throw std::invalid_argument{cause};
            }
        };
        const auto& settings = args_.settings();
        const std::array commands{script_.has_value(), python_source_.has_value(), python_file_.has_value(),
                                  python_module_.has_value(), !argv_.empty() && !runs_python()};
        refuse_if(selected_ == run && std::ranges::count(commands, true) != 1,
                  "run needs either -c SCRIPT or --python SOURCE or -- PROGRAM [ARGUMENT...] "
                  "or --python-file PATH or --python-module NAME");
        refuse_if(args_.runner_options.engine == engine_kind::host && !args_.runner_options.allow_unsandboxed,
                  "--engine host has no sandbox, and needs --allow-unsandboxed");
        refuse_if(args_.store_file && settings.workspace, "give --store or --workspace, not both");
        refuse_if(args_.store_file && settings.tenant.empty() && (selected_ == run || selected_ == serve_mcp),
                  "--store needs --tenant, to tell whose workspace to use");
    }

    CLI::App program_{"Runs untrusted commands in hardened containers.", "cofferdam"};
    invocation args_;
    std::optional<std::string> script_;
    std::optional<std::string> python_source_;
    std::optional<std::string> python_file_;
    std::optional<std::string> python_module_;
    std::vector<std::string> argv_;
    bool has_dashes_ = false;
    subcommand_handler selected_ = nullptr;
};

/// Opens /dev/null for each closed standard stream. Otherwise the next descriptor to be opened would become that
/// stream.
void open_closed_standard_streams() {
    for (int fd = 0; fd <= 2; ++fd) {
        if (::fcntl(fd, F_GETFD) < 0 && ::open("/dev/null", O_RDWR) != fd) {
            throw std::runtime_error{"cannot open /dev/null"};
        }
    }
}

} // namespace
} // namespace cofferdam::cli

int main(int argc, char** argv) {
    try {
        cofferdam::cli::open_closed_standard_streams();
        cofferdam::raise_descriptor_limit();
        const int code = cofferdam::cli::command_line{}.execute({argv, static_cast<std::size_t>(argc)});
        return cofferdam::cli::flush_output(code);
    } catch (const std::exception& thrown) {
        cofferdam::cli::print_message(thrown.what());
        return cofferdam::cli::exit_error;
    }
}
