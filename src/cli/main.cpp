// The command line.

#include "cli/commands.hpp"
#include "cli/units.hpp"
#include "support/text.hpp"

#include <CLI/CLI.hpp>
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <algorithm>
#include <iostream>
#include <span>

#include <fcntl.h>

namespace {

using namespace cofferdam;
using namespace cofferdam::cli;

using setter = std::function<void(const std::string&)>;

/// An option whose values reach `set` as they were typed.
CLI::Option* add(CLI::App& command, const std::string& name, const std::string& type, const std::string& help,
                 setter set) {
    auto on_values = [name, set = std::move(set)](const CLI::results_t& values) {
        try {
            std::ranges::for_each(values, set);
        } catch (const std::invalid_argument& thrown) {
            throw CLI::ValidationError{name, thrown.what()};
        }
        return true;
    };
    return command.add_option(name, std::move(on_values), help)
        ->type_name(type)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

template <class Target, class Parse>
setter into(Target& target, Parse parse) {
    return [&target, parse = std::move(parse)](const std::string& text) { target = parse(text); };
}

template <class Target>
setter into(Target& target) {
    return [&target](const std::string& text) { target = text; };
}

template <class Parse>
auto or_none(Parse parse) {
    return [parse](const std::string& text) { return text == "none" ? std::nullopt : std::optional{parse(text)}; };
}

template <class Value>
auto one_of(std::map<std::string, Value> choices) {
    return [choices = std::move(choices)](const std::string& text) {
        if (const auto found = choices.find(text); found != choices.end()) {
            return found->second;
        }
        std::string names;
        for (const auto& [name, value] : choices) {
            names += (names.empty() ? "" : ", ") + name;
        }
        throw std::invalid_argument{quote(text) + " is not one of " + names};
    };
}

std::uint64_t parse_positive(const std::string& text) {
    const auto count = parse_count(text);
    return count > 0 ? count : throw std::invalid_argument{"must be at least 1"};
}

void add_engine_options(CLI::App& command, options& runner) {
    add(command, "--engine", "NAME", "docker-cli (default), docker-api, or host with --allow-unsandboxed",
        into(runner.engine, one_of<engine_kind>({{"docker-cli", engine_kind::docker_cli},
                                                 {"docker-api", engine_kind::docker_api},
                                                 {"host", engine_kind::host}})));
    add(command, "--docker", "PROGRAM", "The Docker client (docker)", into(runner.docker_program));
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
    add(command, "-e,--env", "NAME=VALUE", "A variable; may be repeated", [&asked](const std::string& text) {
        const auto equals = text.find('=');
        if (equals == std::string::npos) {
            throw std::invalid_argument{quote(text) + " is not NAME=VALUE"};
        }
        asked.env.insert_or_assign(text.substr(0, equals), text.substr(equals + 1));
    });
    add_limit_options(command, given);
    command.add_flag("--allow-unsandboxed", given.runner.allow_unsandboxed,
                     "For development: run on the host, with no isolation, if no engine answers");
}

void add_batch_options(CLI::App& command, invocation& given) {
    auto& runner = given.runner;
    add(command, "-j,--jobs", "COUNT", "Runs at once (2 for each core, at least 4)", into(given.jobs, parse_positive));
    add(command, "--prewarm", "COUNT", "Containers to keep started ahead (0)", into(given.prewarm, parse_count));
    add(command, "--max-memory", "SIZE", "For all the runs at once (3/4 of the RAM)",
        into(runner.admission.max_memory, parse_size));
    add(command, "--max-queued", "COUNT", "Lines read ahead (10000)",
        into(runner.admission.max_queued, parse_positive));
    add(command, "--max-stdin", "SIZE", "The longest stdin (256m)", into(runner.max_input_bytes, parse_size));
    add(command, "--max-line", "SIZE", "The longest line (384m)", into(given.max_line, parse_size));
    // The parser recurses.
    command.add_option("--max-depth", given.max_depth, "The deepest JSON (32)")->check(CLI::Range(1, 1000));
    command.add_option("FILE", given.batch_file, "JSON Lines; default: stdin");
}

/// Otherwise the next descriptor to be opened would be taken for that stream.
void open_closed_standard_streams() {
    for (int fd = 0; fd <= 2; ++fd) {
        if (::fcntl(fd, F_GETFD) < 0 && ::open("/dev/null", O_RDWR) != fd) {
            throw std::runtime_error{"cannot open /dev/null"};
        }
    }
}

int dispatch(std::span<char*> words) {
    invocation given;
    CLI::App program{"Runs untrusted commands in hardened containers.", "cofferdam"};
    program.require_subcommand(1);
    program.set_version_flag("--version", "cofferdam " COFFERDAM_VERSION);

    auto& run_command = *program.add_subcommand("run", "Run one command: -c SCRIPT, or -- PROGRAM [ARGUMENT...]");
    add(run_command, "-c", "SCRIPT", "A script for bash", into(given.asked.script));
    run_command.add_flag("--json", given.json, "Print one result as JSON, instead of the output");
    add_run_options(run_command, given);

    auto& batch_command =
        *program.add_subcommand("batch", "Run requests from JSON Lines; print each result as it comes");
    add_batch_options(batch_command, given);
    add_run_options(batch_command, given);

    auto& image = *program.add_subcommand("image", "Build or check the sandbox image")->require_subcommand(1);
    auto& build = *image.add_subcommand("build", "Build the image, then check it");
    auto& check = *image.add_subcommand("check", "Check that node, python3, rg and jq work in it");
    add(build, "--base", "NAME", "The base image (node:22-bookworm-slim)", into(given.base_image));
    for (auto* command : {&build, &check}) {
        add_engine_options(*command, given.runner);
        add_image_option(*command, given);
    }

    auto& doctor_command = *program.add_subcommand("doctor", "Check the engine, the limits and the image");
    add_run_options(doctor_command, given);
    auto& gc = *program.add_subcommand("gc", "Remove the containers that dead processes have left");
    add_engine_options(gc, given.runner);

    // CLI11 would read brackets and commas in the command's arguments as a list.
    if (words.size() > 1 && std::string_view{words[1]} == "run") {
        const auto end = std::ranges::find(words, std::string_view{"--"});
        given.asked.argv.assign(end == words.end() ? end : end + 1, words.end());
        words = {words.begin(), end};
    }
    try {
        program.parse(static_cast<int>(words.size()), words.data());
    } catch (const CLI::ParseError& thrown) {
        return program.exit(thrown) == 0 ? 0 : exit_error;
    }
    if (run_command.parsed() && given.asked.script.has_value() != given.asked.argv.empty()) {
        throw std::invalid_argument{"run needs either -c SCRIPT or -- PROGRAM [ARGUMENT...]"};
    }
    if (given.runner.engine == engine_kind::host && !given.runner.allow_unsandboxed) {
        throw std::invalid_argument{"--engine host has no sandbox, and needs --allow-unsandboxed"};
    }
    for (const auto& [command, action] :
         {std::pair{&run_command, &run}, std::pair{&batch_command, &batch}, std::pair{&build, &build_image},
          std::pair{&check, &check_image}, std::pair{&doctor_command, &doctor}}) {
        if (command->parsed()) {
            return action(given);
        }
    }
    return collect_garbage(given);
}

} // namespace

int main(int argc, char** argv) {
    try {
        open_closed_standard_streams();
        return dispatch({argv, static_cast<std::size_t>(argc)});
    } catch (const std::exception& thrown) {
        std::cerr << "cofferdam: " << thrown.what() << '\n';
        return exit_error;
    }
}
