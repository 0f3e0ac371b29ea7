#pragma once

#include "base/operation.hpp"

#include <cofferdam/options.hpp>

namespace cofferdam {

/// Returns the command that builds the sandbox image, with any `further_steps` of a Dockerfile. It needs none of the
/// project's files, and reports on stderr.
std::vector<std::string> image_build_command(const options& config, const std::string& name, const std::string& base,
                                             std::string_view further_steps = {});

/// Runs such a command, and stores the end of its output in `log`. Throws `failure` if it fails or is cancelled.
awaitable<void> run_image_build(operation& op, std::vector<std::string> command, std::string& log);

} // namespace cofferdam
