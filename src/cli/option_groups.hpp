#pragma once

// The options that several commands share.

#include "cli/commands.hpp"

namespace CLI {
class App;
class Option;
} // namespace CLI

namespace cofferdam::cli {

/// Adds an option for each setting that a template can have.
void add_setting_options(CLI::App& command, invocation& args);
void add_setting_option(CLI::App& command, invocation& args, std::string_view name);

void add_engine_options(CLI::App& command, options& runner);
/// Adds the engine's options, and those of a request's settings.
void add_run_options(CLI::App& command, invocation& args);
void add_policy_options(CLI::App& command, invocation& args);
void add_network_options(CLI::App& command, invocation& args);
void add_store_options(CLI::App& command, invocation& args);
/// Adds the options of the commands that read a stream of requests.
void add_serving_options(CLI::App& command, invocation& args);
void add_tool_options(CLI::App& command, invocation& args);
void add_scheduler_option(CLI::App& command, invocation& args);
void add_trust_option(CLI::App& command, invocation& args);

CLI::Option* add_key_file_option(CLI::App& command, invocation& args);
/// Call this after the other options of `serve` have been added.
void add_service_options(CLI::App& command, invocation& args);
void add_new_key_options(CLI::App& command, invocation& args);

} // namespace cofferdam::cli
