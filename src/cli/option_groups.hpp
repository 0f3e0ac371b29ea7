#pragma once

// The options that several commands share.

#include "cli/commands.hpp"
#include "cli/option_tools.hpp"

namespace cofferdam::cli {

void add_engine_options(CLI::App& command, options& runner);
void add_image_option(CLI::App& command, invocation& given);
/// The engine's, and all that describes a container and its limits.
void add_run_options(CLI::App& command, invocation& given);
void add_policy_options(CLI::App& command, invocation& given);
void add_network_options(CLI::App& command, invocation& given);
void add_store_options(CLI::App& command, invocation& given);
/// For the commands that read requests.
void add_serving_options(CLI::App& command, invocation& given);

} // namespace cofferdam::cli
