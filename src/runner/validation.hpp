#pragma once

#include "engine/spec.hpp"

#include <cofferdam/engine_info.hpp>
#include <cofferdam/options.hpp>
#include <cofferdam/sandbox.hpp>

namespace cofferdam {

// Each of these throws a `failure` that names the cause.

void validate_command(const request::settings& asked, const options& settings);
void validate_container(const request::settings& asked);
void validate_image_name(const std::string& name);
void validate_network_name(const std::string& name);
/// Of what needs a sandbox, or a background process.
void validate_placement(const request::settings& asked, bool in_sandbox, bool in_background);
void validate_sandbox(const request::settings& model, const sandbox_options& limits);

/// Follows links, and looks at the folder. It blocks.
host_folder resolve_workspace(const std::filesystem::path& path);

void require_enforceable(const container_spec& spec, const engine_info& engine);

} // namespace cofferdam
