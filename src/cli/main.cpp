// The command line.

#include "cli/option_groups.hpp"
#include "cli/units.hpp"

#include <algorithm>
#include <iostream>
#include <span>
#include <thread>

#include <fcntl.h>

namespace {

using namespace cofferdam;
using namespace cofferdam::cli;

using action = int (*)(const invocation&);

class command_line {
public:
    command_line() {
        given_.runner.admission.max_running = std::max(4U, 2 * std::thread::hardware_concurrency());
        program_.require_subcommand(1);
        program_.set_version_flag("--version", "cofferdam " COFFERDAM_VERSION);
        add_running_commands();
        add_workspace_commands();
        add_policy_commands();
        add_upkeep_commands();
    }

    int execute(std::span<char*> words) {
        // CLI11 would read brackets and commas in the command's arguments as a list.
        if (words.size() > 1 && std::string_view{words[1]} == "run") {
            const auto end = std::ranges::find(words, std::string_view{"--"});
            given_.asked.argv.assign(end == words.end() ? end : end + 1, words.end());
            words = {words.begin(), end};
        }
        try {
            program_.parse(static_cast<int>(words.size()), words.data());
        } catch (const CLI::ParseError& thrown) {
            return program_.exit(thrown) == 0 ? 0 : exit_error;
        }
        check();
        return chosen_(given_);
    }

private:
    CLI::App& add_command(CLI::App& parent, const std::string& name, const std::string& help, action to_do) {
        return *parent.add_subcommand(name, help)->callback([this, name, to_do] {
            chosen_ = to_do;
            given_.verb = name;
        });
    }

    void add_running_commands() {
        auto& one = add_command(program_, "run", "Run one command: -c SCRIPT, or -- PROGRAM [ARGUMENT...]", run);
        add(one, "-c", "SCRIPT", "A script for bash", into(given_.asked.script));
        one.add_flag("--json", given_.json, "Print one result as JSON, instead of the output");
        add(one, "--approval-token", "TOKEN", "From 'cofferdam policy approve'", into(given_.asked.approval_token));

        auto& many =
            add_command(program_, "batch", "Run requests from JSON Lines; print each result as it comes", batch);
        many.add_option("FILE", given_.batch_file, "JSON Lines; default: stdin");
        add(many, "--max-sandboxes", "COUNT", "Sandboxes open at once (32)", into(given_.max_sandboxes, parse_count));
        add_serving_options(many, given_);

        auto& mcp =
            add_command(program_, "mcp", "Serve the tools to a Model Context Protocol client, on stdio", serve_mcp);
        add(mcp, "--tool-budget", "SIZE", "The output that one call gives the model (16k)",
            into(given_.tool_budget, parse_size));
        mcp.add_flag("--persistent-shell", given_.persistent_shell, "Keep one sandbox and one shell for all calls");
        add_serving_options(mcp, given_);

        for (auto* command : {&one, &many, &mcp}) {
            add_run_options(*command, given_);
            add_policy_options(*command, given_);
            add_store_options(*command, given_);
            add_network_options(*command, given_);
        }
        one.get_option("--approval-token")->needs("--approvals");
    }

    void add_workspace_commands() {
        auto& group = *program_.add_subcommand("workspace", "Manage stored workspaces")->require_subcommand(1);
        const auto add_verb = [&](const std::string& name, const std::string& help, const std::string& operand = {}) {
            auto& command = add_command(group, name, help, manage_workspace);
            add_store_options(command, given_);
            command.get_option("--store")->required();
            command.get_option("--tenant")->required(name != "list" && name != "collect");
            if (!operand.empty()) {
                add(command, operand, "", "", into(given_.operand, not_empty))->required();
            }
            return &command;
        };
        auto* import = add_verb("import", "Add a folder's content to a workspace", "DIR");
        auto* list = add_verb("list", "List the workspaces and snapshots; with --tenant, the files of one");
        for (auto* command : {import, list}) {
            command->add_flag("--json", given_.json, "Print JSON");
        }
        for (auto* command : {list, add_verb("export", "Write a workspace to an empty folder", "DIR"),
                              add_verb("fork", "Give a new tenant a copy of a workspace", "NEW_TENANT"),
                              add_verb("remove", "Delete a workspace, but not its snapshots")}) {
            add(*command, "--snapshot", "NAME", "This snapshot, instead of the workspace",
                into(given_.snapshot, not_empty));
        }
        add_verb("snapshot", "Keep a workspace as it is now", "NAME");
        add_verb("restore", "Make a workspace what a snapshot is", "NAME");
        add_verb("collect", "Delete the content that no workspace or snapshot has");
    }

    void add_policy_commands() {
        auto& group = *program_.add_subcommand("policy", "Check a policy, or approve a run")->require_subcommand(1);
        auto& check =
            add_command(group, "check", "Check a policy file; with -c, say what it makes of a script", check_policy);
        add(check, "FILE", "", "The policy", into(given_.policy_file))->required();
        add(check, "-c", "SCRIPT", "A script, which is not run", into(given_.asked.script));

        auto& grant = add_command(group, "approve", "Print a token that lets one request run once", approve);
        add(grant, "APPROVAL_ID", "", "From the result of the refused run", into(given_.approval_id))->required();
        add(grant, "--approvals", "DIR", "As given to that run", into(given_.approvals_folder))->required();
        add(grant, "--valid-for", "TIME", "Until the token expires (10m)", into(given_.valid_for, parse_duration));
    }

    void add_upkeep_commands() {
        auto& image = *program_.add_subcommand("image", "Build or check the sandbox image")->require_subcommand(1);
        auto& build = add_command(image, "build", "Build the image, then check it", build_image);
        auto& check = add_command(image, "check", "Check that node, python3, rg and jq work in it", check_image);
        add_engine_options(add_command(image, "guest",
                                       "Build the image that delivers the guest to pods; print its name",
                                       build_guest_image),
                           given_.runner);
        add(build, "--base", "NAME", "The base image (node:22-bookworm-slim)", into(given_.base_image));
        for (auto* command : {&build, &check}) {
            add_engine_options(*command, given_.runner);
            add_image_option(*command, given_);
        }
        auto& network = *program_.add_subcommand("network", "Make a network for --network")->require_subcommand(1);
        auto& create =
            add_command(network, "create", "Make an internal one; print the host's address on it", create_network);
        add(create, "NAME", "", "", into(given_.operand))->required();
        add_engine_options(create, given_.runner);
        add_run_options(add_command(program_, "doctor", "Check the engine, the limits and the image", doctor), given_);
        add_engine_options(
            add_command(program_, "gc", "Remove the containers that dead processes have left", collect_garbage),
            given_.runner);
    }

    void check() const {
        const auto refuse_if = [](bool wrong, const char* cause) {
            if (wrong) {
                throw std::invalid_argument{cause};
            }
        };
        const auto& asked = given_.asked;
        refuse_if(chosen_ == run && asked.script.has_value() != asked.argv.empty(),
                  "run needs either -c SCRIPT or -- PROGRAM [ARGUMENT...]");
        refuse_if(given_.runner.engine == engine_kind::host && !given_.runner.allow_unsandboxed,
                  "--engine host has no sandbox, and needs --allow-unsandboxed");
        refuse_if(given_.store_file && asked.workspace, "give --store or --workspace, not both");
        refuse_if(given_.store_file && asked.tenant.empty() && (chosen_ == run || chosen_ == serve_mcp),
                  "--store needs --tenant, to tell whose workspace to use");
    }

    CLI::App program_{"Runs untrusted commands in hardened containers.", "cofferdam"};
    invocation given_;
    action chosen_ = nullptr;
};

/// Otherwise the next descriptor to be opened would be taken for that stream.
void open_closed_standard_streams() {
    for (int fd = 0; fd <= 2; ++fd) {
        if (::fcntl(fd, F_GETFD) < 0 && ::open("/dev/null", O_RDWR) != fd) {
            throw std::runtime_error{"cannot open /dev/null"};
        }
    }
}

} // namespace

int main(int argc, char** argv) {
    try {
        open_closed_standard_streams();
        return command_line{}.execute({argv, static_cast<std::size_t>(argc)});
    } catch (const std::exception& thrown) {
        std::cerr << "cofferdam: " << thrown.what() << '\n';
        return exit_error;
    }
}
