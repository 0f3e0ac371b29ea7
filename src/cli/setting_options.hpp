#pragma once

// The options of a request's settings, which follow from the table in request/.

#include "cli/option_groups.hpp"

namespace cofferdam::cli {

/// Adds an option for each setting that a template can have.
void add_setting_options(CLI::App& command, invocation& args);
void add_setting_option(CLI::App& command, invocation& args, std::string_view name);

} // namespace cofferdam::cli
