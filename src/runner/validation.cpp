#include "runner/validation.hpp"

#include "base/clock.hpp"
#include "base/encoding.hpp"
#include "base/failure.hpp"
#include "base/text.hpp"
#include "engine/guest_files.hpp"
#include "engine/image_name.hpp"
#include "network/routes.hpp"
#include "request/setting.hpp"
#include "runner/warm_python.hpp"
#include "workspace/workspace_key.hpp"

#include <algorithm>
#include <cerrno>

#include <sys/stat.h>

namespace cofferdam {
namespace {

using namespace std::chrono_literals;

// The kernel's limit for all arguments and variables, with the usual stack.
constexpr std::size_t max_command_bytes = 2UL << 20U;
constexpr std::uint64_t largest_limit = 1ULL << 60U;

[[noreturn]] void reject_request(const std::string& cause) {
    throw failure{errc::invalid_request, cause};
}

void check_size(std::string_view what, std::size_t size, std::size_t max) {
    if (size > max) {
        reject_request(std::string{what} + " is " + std::to_string(size) + " bytes, over the limit of " +
                       std::to_string(max));
    }
}

void check_text(const std::string& what, std::string_view text, std::size_t max) {
    check_size(what, text.size(), max);
    if (text.find('\0') != std::string_view::npos) {
        reject_request(what + " contains a NUL byte");
    }
}

void check_range(std::string_view what, std::optional<std::uint64_t> value, std::uint64_t min, std::uint64_t max) {
    if (value && (*value < min || *value > max)) {
        reject_request(std::string{what} + " is " + std::to_string(*value) + ", and must be from " +
                       std::to_string(min) + " to " + std::to_string(max));
    }
}

void check_arguments_and_env(const request::command& command, const request::settings& settings) {
    std::size_t total = 0;
    // Python source that no argument can hold travels as a script does.
    for (std::size_t i = 0; i < command.argv.size(); ++i) {
        if (&command.argv[i] == detail::python_source_of(command)) {
            continue;
        }
        check_text("argv[" + std::to_string(i) + "]", command.argv[i], max_argument_bytes);
        total += command.argv[i].size() + 1 + sizeof(char*);
    }
    for (const auto& [name, value] : settings.env) {
        if (name.empty() || name.size() > 1024 || name.find_first_of(std::string_view{"=\0", 2}) != std::string::npos) {
            reject_request("the env name " + quote(name) + " must have 1 to 1024 bytes, and no '=' or NUL");
        }
        check_text("the value of env " + quote(name), value, max_argument_bytes - name.size() - 1);
        total += name.size() + value.size() + 2 + sizeof(char*);
    }
    check_size("argv with env", total, max_command_bytes);
}

void check_transfers(const request::transfers& files, const options& config) {
    const auto check_path = [](std::string_view path) { check_text("the path " + quote(path), path, 4095); };
    for (const auto& [path, bytes] : files.written) {
        check_path(path);
        check_size("the file " + quote(path), bytes.size(), config.max_input_bytes);
    }
    for (const auto& [path, mode] : files.modes) {
        if (!files.written.contains(path) || mode > std::filesystem::perms::all) {
            reject_request("the mode of " + quote(path) +
                           " must be at most 0777, and for a file that the request writes");
        }
    }
    std::ranges::for_each(files.collected, check_path);
    for (const auto& [source, folder] : files.copied_in) {
        check_path(source.native());
        check_path(folder);
    }
    for (const auto& [source, folder] : files.copied_out) {
        check_path(source);
        check_path(folder.native());
    }
}

bool is_alphanumeric(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
}

bool made_of(std::string_view text, std::string_view punctuation) {
    return std::ranges::all_of(text,
                               [&](char c) { return is_alphanumeric(c) || punctuation.find(c) != std::string::npos; });
}

void check_mount_point(const std::string& what, const std::string& path) {
    if (!path.starts_with('/') || path.ends_with('/') || path.size() > 1024 || !made_of(path, "/._-") ||
        std::filesystem::path{path}.lexically_normal().native() != path) {
        reject_request(what + ' ' + quote(path) + " must be a plain absolute path of letters, digits and ._-");
    }
    const auto is_below = [&](std::string_view folder) { return within(path, folder); };
    if (std::ranges::any_of(std::initializer_list<std::string_view>{"/proc", "/sys", "/dev", guest_folder}, is_below) ||
        within(cache_folder, path) || path == "/tmp" || path == "/etc") {
        reject_request(what + ' ' + quote(path) + " would hide a folder that the sandbox needs");
    }
}

void check_mounts(const request::settings& settings) {
    check_range("the number of mounts", settings.mounts.size(), 0, 32);
    std::vector<std::string_view> taken{settings.workspace_mount, home_folder, "/tmp", "/var/tmp"};
    for (const auto& [path, folder] : settings.mounts) {
        check_mount_point("the mount", path);
        for (const auto other : taken) {
            if (within(path, other) || within(other, path)) {
                reject_request("the mount " + quote(path) + " overlaps " + quote(other));
            }
        }
        taken.emplace_back(path);
    }
}

void check_user(std::string_view user) {
    const auto is_name_or_id = [](std::string_view part) {
        const bool is_number = part.find_first_not_of("0123456789") == std::string_view::npos;
        return is_number ? parse_id(part).has_value()
                         : part.size() <= 256 && part.front() != '-' && made_of(part, "._-$@");
    };
    const auto colon = user.find(':');
    if (!user.empty() && !(is_name_or_id(user.substr(0, colon)) &&
                           (colon == std::string_view::npos || is_name_or_id(user.substr(colon + 1))))) {
        reject_request("the user " + quote(user.substr(0, 600)) +
                       " must be NAME or UID, with an optional :GROUP or :GID, and ids up to 2147483647");
    }
}

void check_root(const request::settings& settings) {
    if (settings.as_built && !settings.writable_root && is_set(settings, settings.writable_root)) {
        reject_request("writable_root cannot be false with as_built, which makes the root writable");
    }
}

void check_preload(const request::settings& settings) {
    check_range("the number of preloaded modules", settings.preload.size(), 0, 100);
    for (const auto& name : settings.preload) {
        if (name.empty() || name.size() > 200 || name.front() == '.' || !made_of(name, "._")) {
            reject_request("preload " + quote(name.substr(0, 200)) + " is not the name of one module");
        }
    }
}

void check_network(const request::settings& settings) {
    const auto& network = settings.network;
    if (network.name) {
        validate_network_name(*network.name);
    }
    // Replacing what JSON cannot hold would give two tenants one name.
    if (const auto claims = join(network.token_scopes) + ' ' + settings.tenant + ' ' + network.token_audience;
        (network.api_bridge || network.name) &&
        (repair_utf8(claims) || claims.find('\0') != std::string::npos || claims.size() > 2048)) {
        reject_request(
            "for a token, the tenant, the audience and the scopes must be UTF-8 with no NUL, and at most 2 KiB in all");
    }
    try {
        const network::routes checked{network};
    } catch (const std::invalid_argument& thrown) {
        reject_request(thrown.what());
    }
}

} // namespace

void validate_network_name(const std::string& name) {
    if (name == "host" || name == "bridge" || name == "default" || name == "none") {
        reject_request("the network " + quote(name) +
                       " is Docker's own, and is never joined; 'cofferdam network create' makes one");
    }
    if (name.empty() || name.size() > 255 || !is_alphanumeric(name.front()) || !made_of(name, "._-")) {
        reject_request("the network's name " + quote(name) + " must be of letters, digits and ._-");
    }
}

void validate_command(const request::command& command, const request::settings& settings, const options& config) {
    if (command.script) {
        check_text("the script", *command.script, config.max_script_bytes);
    } else if (command.argv.empty() || command.argv.front().empty()) {
        reject_request("argv is empty: it must begin with a program");
    }
    check_preload(settings);
    if (const auto* source = detail::python_source_of(command)) {
        check_size("the Python source", source->size(), config.max_script_bytes);
    }
    if (!settings.interpreter.empty() && (detail::python_source_of(command) == nullptr || command.argv.size() > 3)) {
        reject_request("an interpreter takes Python source, and no script, argv, file, module or arguments");
    }
    check_size("display_limit", settings.display_limit, 256UL << 20U);
    check_arguments_and_env(command, settings);
    check_transfers(settings.files, config);
    check_size("stdin", settings.input ? settings.input->size() : 0, config.max_input_bytes);
    check_text("cwd", settings.cwd, 4095);
    check_user(settings.user);
    check_root(settings);
    if (settings.timeout <= 0ms || settings.timeout > config.max_timeout) {
        reject_request("the timeout is " + to_text(settings.timeout) + ", and must be above 0 and at most " +
                       to_text(config.max_timeout));
    }
    if (settings.termination_grace < 0ms || settings.termination_grace > config.max_timeout) {
        reject_request("termination_grace must be from 0 to " + to_text(config.max_timeout));
    }
    if (settings.cpu_time && (*settings.cpu_time <= 0ms || *settings.cpu_time > std::chrono::years{10})) {
        reject_request("cpu_time is " + to_text(*settings.cpu_time) + ", and must be above 0 and at most 10 years");
    }
    if (settings.deadline && *settings.deadline <= 0ms) {
        reject_request("the deadline is " + to_text(*settings.deadline) + ", and must be above 0");
    }
    check_range("the stack size in bytes", settings.stack_size, 256UL << 10U, largest_limit);
    if (settings.queue_timeout.value_or(0ms) < 0ms) {
        reject_request("queue_timeout is negative");
    }
}

void validate_image_name(const std::string& name) {
    if (!is_valid_image_name(name)) {
        reject_request("the image name " + quote(name) + " is not valid");
    }
}

void validate_container(const request::settings& settings) {
    validate_image_name(settings.image);
    if (settings.stored) {
        if (settings.workspace) {
            reject_request("give a workspace or a stored workspace, not both");
        }
        workspace::check_id({settings.tenant, settings.workspace_name});
    } else if (!settings.workspace_name.empty()) {
        reject_request(std::string{"workspace_name names a stored workspace, and "} +
                       (settings.workspace ? "this request has a folder as its workspace" : "there is no store"));
    }
    check_user(settings.user);
    check_root(settings);
    check_preload(settings);
    check_mount_point("workspace_mount", settings.workspace_mount);
    check_mounts(settings);
    check_network(settings);
    check_range("the memory limit in bytes", settings.memory, min_memory_bytes, largest_limit);
    check_range("the disk limit in bytes", settings.disk, 0, largest_limit);
    check_range("the pids limit", settings.pids, 2, 4UL << 20U);
    check_range("the scratch size in bytes", settings.scratch_size, 4096, largest_limit);
    if (const auto cpus = settings.cpus.value_or(1); !(cpus >= 0.01) || cpus > 1e6) {
        reject_request("the cpus limit must be a number from 0.01 to the engine's count of CPUs");
    }
}

void validate_tenant(const request::settings& settings, const options& config) {
    if (config.require_tenant && settings.tenant.empty() && settings.isolation != isolation::fresh) {
        reject_request("the request has no tenant, which require_tenant demands of one that shares a container");
    }
}

void validate_placement(const request::settings& settings, placement where) {
    if (settings.terminal &&
        (where != placement::background || settings.terminal->first == 0 || settings.terminal->second == 0)) {
        reject_request("a terminal needs at least one row and one column, and is only for sandbox::async_spawn");
    }
    if (!settings.shell.empty() && where != placement::sandbox) {
        reject_request("a shell is for the commands of a sandbox, and not for single runs or spawned processes");
    }
    if (!settings.interpreter.empty() && where != placement::sandbox) {
        reject_request("an interpreter is for the commands of a sandbox, and not for single runs or spawned processes");
    }
    check_text("the shell's name", settings.shell, 1024);
    check_text("the interpreter's name", settings.interpreter, 1024);
}

void validate_shell_env(const std::map<std::string, std::string>& env) {
    for (const auto& [name, value] : env) {
        if (name.empty() || !made_of(name, "_") || (name.front() >= '0' && name.front() <= '9')) {
            reject_request("the env name " + quote(name) + " is not one that a shell can set");
        }
    }
}

void validate_sandbox(const request::settings& template_request, const sandbox_options& limits) {
    validate_container(template_request);
    if (limits.idle_timeout <= 0ms || limits.lifetime <= 0ms) {
        reject_request("a sandbox's idle timeout and lifetime must be above 0");
    }
    if (limits.cpu_budget && *limits.cpu_budget <= 0ms) {
        reject_request("a sandbox's CPU budget must be above 0");
    }
    if (template_request.files != request::transfers{} || !template_request.shell.empty() ||
        !template_request.interpreter.empty() || template_request.terminal) {
        reject_request("files, a shell, an interpreter and a terminal belong to a sandbox's commands, and not to the "
                       "request that opens it");
    }
}

host_folder resolve_workspace(const std::filesystem::path& path) {
    return resolve_host_folder("the workspace", path);
}

host_folder resolve_host_folder(const std::string& what, const std::filesystem::path& path) {
    check_text(what + "'s path", path.native(), 4095);
    const auto name = what + ' ' + quote(path.native());
    std::error_code error;
    const auto real = std::filesystem::canonical(path, error);
    struct stat status{};
    if (!error && ::stat(real.c_str(), &status) != 0) {
        error = {errno, std::generic_category()};
    }
    if (error) {
        reject_request(name + " cannot be used: " + error.message());
    }
    if (!S_ISDIR(status.st_mode)) {
        reject_request(name + " is not a directory");
    }
    if (real == "/") {
        reject_request(name + " is the root directory, which is never mounted");
    }
    return {real.native(), status.st_dev, status.st_ino, status.st_uid, status.st_gid, clock::now()};
}

} // namespace cofferdam
