#pragma once

// Checks requests. Each function throws a `failure` that names the cause.

#include "engine/spec.hpp"

#include <cofferdam/options.hpp>
#include <cofferdam/sandbox.hpp>

namespace cofferdam {

/// The kernel's limit for one argument or variable.
constexpr std::size_t max_argument_bytes = (128UL << 10U) - 1;

/// Checks the settings of the job: the command, its input, its files and its timeouts.
void validate_command(const request::command& command, const request::settings& settings, const options& config);
/// Checks the settings of the container: the image, the workspace, the network and the limits.
void validate_container(const request::settings& settings);
/// Applies `options::require_tenant` to a run in a container of its own.
void validate_tenant(const request::settings& settings, const options& config);
void validate_image_name(const std::string& name);
void validate_network_name(const std::string& name);

/// Where a request is to run.
enum class placement { own_container, sandbox, background };

/// Checks the settings that work only in some places: a persistent shell, an interpreter and a terminal.
void validate_placement(const request::settings& settings, placement where);
/// Checks the variables that a persistent shell has to set for one command.
void validate_shell_env(const std::map<std::string, std::string>& env);
/// Checks a sandbox's template request and its limits.
void validate_sandbox(const request::settings& template_request, const sandbox_options& limits);

/// Follows the links in `path`, and returns the folder that it names. Blocks.
host_folder resolve_workspace(const std::filesystem::path& path);
/// The same for another folder, which messages call `what`.
host_folder resolve_host_folder(const std::string& what, const std::filesystem::path& path);

} // namespace cofferdam
