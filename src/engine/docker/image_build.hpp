#pragma once

#include "base/operation.hpp"

#include <cofferdam/options.hpp>

namespace cofferdam {

/// The command that builds the sandbox image. It needs no file of ours, and talks on stderr.
std::vector<std::string> image_build_command(const options& settings, const std::string& name, const std::string& base);

/// Runs that, and puts what it says in `log`. Throws `failure`.
awaitable<void> run_image_build(operation& op, std::vector<std::string> command, std::string& log);

} // namespace cofferdam
