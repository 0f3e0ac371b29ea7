#pragma once

#include "cli/application.hpp"

#include <cofferdam/tools.hpp>

namespace cofferdam::cli {

/// Returns the tools that the options describe, whose calls start from `defaults` and get at most `max_timeout`.
tools::registry make_tools(application& app, const invocation& args, request defaults,
                           std::optional<std::chrono::milliseconds> max_timeout);

/// Returns what a language model is told of those tools.
std::string instructions_for(const invocation& args);

} // namespace cofferdam::cli
