#pragma once

#include <bitset>
#include <chrono>
#include <compare>
#include <concepts>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace cofferdam {

class workspaces;

// Gives library code access to a request's settings. Not part of the public API.
namespace detail {
struct request_access;
} // namespace detail

/// The image that a request uses by default, and that `runner::async_build_image` builds by default.
inline constexpr std::string_view default_image = "cofferdam-sandbox:latest";

/// Selects whether a container serves one run or several.
enum class isolation {
    fresh, ///< The container serves this run only.
    reuse, ///< The container is reset, and serves later runs with the same tenant, workspace, image and limits.
           ///< Without a tenant or a workspace, it is as `clean`.
    clean, ///< The container is reset, and serves later runs of any tenant. See docs/reference/clean.md.
};

/// Selects whether a command may change its workspace.
enum class access {
    read_write, ///< The command's changes are kept.
    read_only,  ///< The command's writes fail, whether the workspace is mounted or copied.
};

/// Selects what happens when a command writes more than `request::output_limit` to a stream.
enum class overflow {
    keep_ends, ///< The command continues, and the result keeps the start and the end of the output.
    stop,      ///< The command is killed.
};

/// Holds a program and its arguments for `request::argv`. Pass either `{"git", "status"}` or a vector.
///
/// There is no `std::initializer_list` constructor, because g++ 12 cannot compile one inside a `co_await` expression.
class argument_list {
public:
    /// Takes the program and its arguments from a vector.
    argument_list(std::vector<std::string> arguments) : arguments_(std::move(arguments)) {}

    /// Copies the program and its arguments from individual strings.
    template <std::convertible_to<std::string_view>... Words>
    argument_list(const Words&... arguments) {
        (arguments_.emplace_back(std::string_view{arguments}), ...);
    }

private:
    friend class request;
    std::vector<std::string> arguments_;
};

/// Describes a command to run, and the container and limits to run it with.
///
/// Start with `script`, `argv` or `python`, and chain setters. Those three are static, so `model.script("...")` has
/// none of the settings of `model`: use `with_script` for that. `request{}` has no command, and serves as a template.
///
/// A request over a template, as in a sandbox, inherits what it has not set. A value that it sets is its own, even if
/// that is the default. An empty tenant, label, `cwd` or similar text counts as not set.
///
/// `settings` shows the defaults. A limit of `std::nullopt` means no limit. Setters do not validate: an invalid request
/// fails with `errc::invalid_request` when it is run.
///
/// This class is a builder because g++ 12 destroys an aggregate temporary twice inside a `co_await` expression.
class request {
public:
    /// Lists the files to put into the container before the command, and to take out after it.
    ///
    /// Host paths are `std::filesystem::path`, and container paths are `std::string`.
    struct transfers {
        /// Constructs empty lists. Declaring this keeps the type from being an aggregate; see `request`.
        transfers() = default;

        /// The host source and the container folder of each `request::copy_in`.
        std::vector<std::pair<std::filesystem::path, std::string>> copied_in;

        /// The path and the content of each `request::file`.
        std::map<std::string, std::string> written;

        /// The path of each `request::collect`.
        std::vector<std::string> collected;

        /// The container source and the host folder of each `request::copy_out`.
        std::vector<std::pair<std::string, std::filesystem::path>> copied_out;

        /// The permissions of those files in `written` that were given any.
        std::map<std::string, std::filesystem::perms> modes;

        /// Compares all members.
        bool operator==(const transfers&) const = default;
    };

    /// Describes the network access of a command. By default it has none. See docs/reference/network.md.
    struct networking {
        /// Constructs the defaults. Declaring this keeps the type from being an aggregate; see `request`.
        networking() = default;

        std::optional<std::string> api_bridge;          ///< The URL given to `request::api_bridge`.
        std::vector<std::string> api_methods;           ///< The methods added by `request::api_method`.
        std::vector<std::string> api_paths;             ///< The prefixes added by `request::api_path`.
        std::map<std::string, std::string> api_headers; ///< The headers set by `request::api_header`.
        std::vector<std::string> allowed_hosts;         ///< The hosts added by `request::allow_host`.
        std::optional<std::string> name;                ///< The Docker network given to `request::network`.
        std::string token_audience = "cofferdam";       ///< The audience of the command's API token.
        std::vector<std::string> token_scopes;          ///< The scopes of the command's API token.

        /// Returns whether the command asks for an API bridge, an allowed host or a Docker network.
        [[nodiscard]] bool any() const noexcept { return api_bridge || !allowed_hosts.empty() || name; }

        /// Compares all members, in order.
        auto operator<=>(const networking&) const = default;
    };

    /// Holds what a request runs.
    struct command {
        /// The shell script. If it is absent, `argv` is run.
        std::optional<std::string> script;

        /// The program and its arguments. For a Python program, this begins with `python3`.
        std::vector<std::string> argv;

        /// Whether the command is a Python program, which may start warm. See `request::python`.
        bool warm_python = false;
    };

    /// Holds the settings of a request or a template, for a policy or a scheduler to read.
    ///
    /// The initial values are the defaults. The setters of `request` describe each value in full.
    struct settings {
        /// Constructs the defaults. Declaring this keeps the type from being an aggregate; see `request`.
        settings() = default;

        std::string tenant;         ///< The user or customer whom the run is for.
        std::string label;          ///< The caller's own name for the run.
        std::string tool;           ///< The tool that a language model called.
        std::string intent;         ///< What the command is meant to do.
        std::string workflow_state; ///< The state of the application's workflow.
        std::string approval_token; ///< A token from `policy::approvals::issue`.

        /// The whole of stdin, if it is given in advance.
        std::optional<std::string> input;
        /// Whether stdin will come through the `async_write` of a `running_command` or `process`. The runner sets this.
        bool streams_input = false;
        /// The environment variables to set on top of the image's.
        std::map<std::string, std::string> env;
        /// The working directory inside the container. If it is empty, the command starts in the workspace.
        std::string cwd;
        /// The modules that a warm interpreter has imported ahead.
        std::vector<std::string> preload;
        /// The name of the sandbox's persistent shell to run in, or an empty string for none.
        std::string shell;
        /// The name of the sandbox's persistent Python to run in, or an empty string for none.
        std::string interpreter;
        /// The rows and columns of the pseudo-terminal, if the command runs on one.
        std::optional<std::pair<std::uint16_t, std::uint16_t>> terminal;
        /// The files to transfer before and after the command.
        transfers files;

        /// The name of the container image.
        std::string image{default_image};
        /// The user whom the command runs as. If it is empty, that is the default user, or with `as_built` the image's.
        std::string user;
        /// Whether the request asks for a writable root file system. A policy should use `has_writable_root`.
        bool writable_root = false;
        /// Whether the command gets the image's own user, home folder, variables and working directory.
        bool as_built = false;
        /// Whether the container may serve later runs.
        cofferdam::isolation isolation = cofferdam::isolation::fresh;

        /// The host folder to use as the workspace. A policy sees the path with symbolic links resolved.
        std::optional<std::filesystem::path> workspace;
        /// The source of the tenant's stored workspace. A policy then also sees the tenant's folder in `workspace`.
        std::shared_ptr<workspaces> stored;
        /// Which of the tenant's stored workspaces that is. It is empty for the default one.
        std::string workspace_name;
        /// The folder that `workspace` must be or lie in, once symbolic links are resolved.
        std::optional<std::filesystem::path> workspace_root;
        /// Whether the command may change the workspace.
        access workspace_access = access::read_write;
        /// The path of the workspace inside the container.
        std::string workspace_mount = "/home/agent/workspace";
        /// The host folder that is mounted read-only at each path. A policy sees it with symbolic links resolved.
        std::map<std::string, std::filesystem::path> mounts;

        /// How long the command may run.
        std::chrono::milliseconds timeout = std::chrono::seconds{30};
        /// How much CPU time the command's processes may use together.
        std::optional<std::chrono::milliseconds> cpu_time;
        /// How long the run may take from its submission, with every wait included.
        std::optional<std::chrono::milliseconds> deadline;
        /// The time between SIGTERM and SIGKILL when the command is stopped.
        std::chrono::milliseconds termination_grace{0};
        /// How long the run may wait for admission. If it is absent, the runner's setting applies.
        std::optional<std::chrono::milliseconds> queue_timeout;
        /// The priority for `schedulers::by_priority`. Higher values go first.
        int priority = 0;

        std::optional<std::uint64_t> memory = 512UL << 20U; ///< The container's memory limit, in bytes.
        std::optional<double> cpus = 1.0;                   ///< The container's CPU limit, as a number of CPUs.
        std::optional<std::uint64_t> pids = 100;            ///< The container's limit on processes and threads.
        std::optional<std::uint64_t> disk = 10UL << 30U;    ///< The bytes that may be added to the host's disk.
        std::optional<std::uint64_t> file_size;             ///< The size limit for each file, in bytes.
        std::optional<std::uint64_t> stack_size;            ///< The size of each stack, if not the engine's default.
        std::uint64_t scratch_size = 64UL << 20U;           ///< The size of each in-memory folder, in bytes.
        bool scratch_executable = true;                     ///< Whether programs in those folders can be executed.

        std::size_t output_limit = 1UL << 20U;      ///< How many bytes of each output stream the result keeps.
        overflow on_overflow = overflow::keep_ends; ///< What happens when a stream exceeds `output_limit`.
        bool merge_output = false;                  ///< Whether stderr is the same stream as stdout.
        std::size_t display_limit = 8UL << 20U;     ///< How many bytes of `result::outputs` a cell may have.

        /// The command's network access.
        networking network;

        /// One bit for each setting that has been set. Not part of the public API.
        std::bitset<128> given;

        /// Returns whether the container's root file system is writable, which `as_built` implies.
        [[nodiscard]] bool has_writable_root() const noexcept { return writable_root || as_built; }

        /// Returns whether the command's stdin is streamed or has any content.
        [[nodiscard]] bool has_input() const noexcept { return streams_input || (input && !input->empty()); }
    };

    /// Holds both parts of a request.
    struct contents : command, settings {};

    /// Creates a request that has no command and the default settings.
    request() = default;

    /// Creates a request that runs `text` as `bash -c` would.
    [[nodiscard]] static request script(std::string text) { return request{}.with_script(std::move(text)); }

    /// Creates a request that runs a program directly. No shell interprets the arguments.
    [[nodiscard]] static request argv(argument_list arguments) { return request{}.with_argv(std::move(arguments)); }

    /// Creates a request that gives the result of `python3 -c source`. A policy sees that `argv`.
    ///
    /// Under `clean` and `reuse`, and in a sandbox, it runs in a fork of an interpreter that has already started. See
    /// docs/reference/warm-python.md.
    [[nodiscard]] static request python(std::string source, argument_list arguments = {}) {
        return request{}.with_python(std::move(source), std::move(arguments));
    }

    /// As `python`, for `python3 path`. The path is in the container, and a relative one starts at `cwd`.
    [[nodiscard]] static request python_file(std::string path, argument_list arguments = {}) {
        return request{}.with_python_file(std::move(path), std::move(arguments));
    }

    /// As `python`, for `python3 -m name`.
    [[nodiscard]] static request python_module(std::string name, argument_list arguments = {}) {
        return request{}.with_python_module(std::move(name), std::move(arguments));
    }

    /// Returns a copy of this request whose command is the script `text`. It keeps the tenant and every other setting.
    [[nodiscard]] request with_script(std::string text) const { return {{std::move(text), {}}, values_}; }

    /// As `with_script`, for a program that is run directly.
    [[nodiscard]] request with_argv(argument_list arguments) const {
        return {{std::nullopt, std::move(arguments.arguments_)}, values_};
    }

    /// As `with_script`, for Python source. See `python`.
    [[nodiscard]] request with_python(std::string source, argument_list arguments = {}) const {
        return with_python_program({"python3", "-c"}, std::move(source), std::move(arguments));
    }

    /// As `with_script`, for a Python file. See `python_file`.
    [[nodiscard]] request with_python_file(std::string path, argument_list arguments = {}) const {
        // Python would take such a path for an option.
        path.insert(0, path.starts_with('-') ? "./" : "");
        return with_python_program({"python3"}, std::move(path), std::move(arguments));
    }

    /// As `with_script`, for a Python module. See `python_module`.
    [[nodiscard]] request with_python_module(std::string name, argument_list arguments = {}) const {
        return with_python_program({"python3", "-m"}, std::move(name), std::move(arguments));
    }

    /// Returns the request's command and settings.
    [[nodiscard]] const contents& values() const& { return values_; }

    /// Moves them out of the request.
    [[nodiscard]] contents values() && { return std::move(values_); }

    // Whom the run is for.

    /// Sets the user or customer whom the run is for. Tenants share a container only under `clean`.
    request& tenant(std::string name) & { return set(values_.tenant, std::move(name)); }
    /// Rvalue overload of `tenant`.
    request tenant(std::string name) && { return std::move(tenant(std::move(name))); }

    /// Sets your own name for the run, such as a submission's id. The observer and the audit log get it.
    request& label(std::string text) & { return set(values_.label, std::move(text)); }
    /// Rvalue overload of `label`.
    request label(std::string text) && { return std::move(label(std::move(text))); }

    /// Records which tool a language model called, for the policy and the audit log.
    request& tool(std::string text) & { return set(values_.tool, std::move(text)); }
    /// Rvalue overload of `tool`.
    request tool(std::string text) && { return std::move(tool(std::move(text))); }

    /// Records what the command is meant to do, for the policy and the audit log.
    request& intent(std::string text) & { return set(values_.intent, std::move(text)); }
    /// Rvalue overload of `intent`.
    request intent(std::string text) && { return std::move(intent(std::move(text))); }

    /// Records the state of the application's workflow, for the policy and the audit log.
    request& workflow_state(std::string text) & { return set(values_.workflow_state, std::move(text)); }
    /// Rvalue overload of `workflow_state`.
    request workflow_state(std::string text) && { return std::move(workflow_state(std::move(text))); }

    /// Attaches a token from `policy::approvals::issue`. The token is consumed only if the policy requires approval.
    request& approval_token(std::string text) & { return set(values_.approval_token, std::move(text)); }
    /// Rvalue overload of `approval_token`.
    request approval_token(std::string text) && { return std::move(approval_token(std::move(text))); }

    // The command's surroundings.

    /// Sets the whole of the command's stdin. If `bytes` is empty, stdin is /dev/null. Otherwise it is a regular
    /// file, unless it is over an eighth of the memory limit or goes to a persistent shell, where it is a pipe.
    ///
    /// Without this call, stdin is /dev/null for `async_run`, and stays open for writing for `async_start` and
    /// `async_spawn`.
    request& input(std::string bytes) & { return set(values_.input, std::move(bytes)); }
    /// Rvalue overload of `input`.
    request input(std::string bytes) && { return std::move(input(std::move(bytes))); }

    /// Sets one environment variable, overriding the image's value. Nothing is inherited from the host's environment.
    request& env(std::string name, std::string value) & {
        edit(values_.env).insert_or_assign(std::move(name), std::move(value));
        return *this;
    }
    /// Rvalue overload of `env`.
    request env(std::string name, std::string value) && { return std::move(env(std::move(name), std::move(value))); }

    /// Sets the working directory inside the container. A relative path starts at the workspace.
    request& cwd(std::string path) & { return set(values_.cwd, std::move(path)); }
    /// Rvalue overload of `cwd`.
    request cwd(std::string path) && { return std::move(cwd(std::move(path))); }

    /// Has the interpreter of a `python` request import `module` ahead, so that the program's own import costs nothing.
    /// Other commands ignore this, and a prewarm with it keeps containers for Python.
    request& preload(std::string module) & {
        edit(values_.preload).push_back(std::move(module));
        return *this;
    }
    /// Rvalue overload of `preload`.
    request preload(std::string module) && { return std::move(preload(std::move(module))); }

    /// Runs the command in the sandbox's persistent shell called `name`, which is started on first use.
    ///
    /// The shell keeps its working directory, variables and functions between commands. This setting is valid only for
    /// `sandbox::async_run` and `sandbox::async_start`.
    request& shell(std::string name) & { return set(values_.shell, std::move(name)); }
    /// Rvalue overload of `shell`.
    request shell(std::string name) && { return std::move(shell(std::move(name))); }

    /// Runs the source of `python` as a cell of the sandbox's persistent Python called `name`, which is started on
    /// first use.
    ///
    /// The interpreter keeps its variables between cells, even after a timeout. The result has `result::outputs` and
    /// `result::exception`. This setting is valid only for `sandbox::async_run` and `sandbox::async_start`. See
    /// docs/reference/interpreters.md.
    request& interpreter(std::string name) & { return set(values_.interpreter, std::move(name)); }
    /// Rvalue overload of `interpreter`.
    request interpreter(std::string name) && { return std::move(interpreter(std::move(name))); }

    /// Runs the command on a pseudo-terminal of this size. This setting is valid only for `sandbox::async_spawn`.
    request& terminal(std::uint16_t rows, std::uint16_t columns) & {
        edit(values_.terminal).emplace(rows, columns);
        return *this;
    }
    /// Rvalue overload of `terminal`.
    request terminal(std::uint16_t rows, std::uint16_t columns) && { return std::move(terminal(rows, columns)); }

    // Files that go with the command.

    /// Writes a file in the container before the command starts, as `sandbox::async_write_file` does. If the write
    /// fails, the run fails.
    request& file(std::string path, std::string bytes) & {
        values_.files.modes.erase(path);
        edit(values_.files.written).insert_or_assign(std::move(path), std::move(bytes));
        return *this;
    }
    /// Rvalue overload of `file`.
    request file(std::string path, std::string bytes) && { return std::move(file(std::move(path), std::move(bytes))); }

    /// As the other `file`, and gives the file the permissions `mode`, which may be at most 0777.
    request& file(std::string path, std::string bytes, std::filesystem::perms mode) & {
        edit(values_.files.written).insert_or_assign(path, std::move(bytes));
        edit(values_.files.modes).insert_or_assign(std::move(path), mode);
        return *this;
    }
    /// Rvalue overload of `file`.
    request file(std::string path, std::string bytes, std::filesystem::perms mode) && {
        return std::move(file(std::move(path), std::move(bytes), mode));
    }

    /// Copies a host file or folder into the container, as `sandbox::async_copy_in` does. The copy is made before any
    /// `file` is written. If it fails, the run fails.
    request& copy_in(std::filesystem::path source, std::string folder) & {
        edit(values_.files.copied_in).emplace_back(std::move(source), std::move(folder));
        return *this;
    }
    /// Rvalue overload of `copy_in`.
    request copy_in(std::filesystem::path source, std::string folder) && {
        return std::move(copy_in(std::move(source), std::move(folder)));
    }

    /// Reads a file into `result::files` after the command ends, even after a timeout. If the read fails, the result
    /// has a warning.
    request& collect(std::string path) & {
        edit(values_.files.collected).push_back(std::move(path));
        return *this;
    }
    /// Rvalue overload of `collect`.
    request collect(std::string path) && { return std::move(collect(std::move(path))); }

    /// Copies a file or folder from the container to the host, as `sandbox::async_copy_out` does. The copy is made
    /// after every `collect`. If it fails, the result has a warning.
    request& copy_out(std::string source, std::filesystem::path folder) & {
        edit(values_.files.copied_out).emplace_back(std::move(source), std::move(folder));
        return *this;
    }
    /// Rvalue overload of `copy_out`.
    request copy_out(std::string source, std::filesystem::path folder) && {
        return std::move(copy_out(std::move(source), std::move(folder)));
    }

    // The container.

    /// Sets the container image, which may be any Linux image. `options::pull` says what happens if the engine lacks
    /// it.
    request& image(std::string name) & { return set(values_.image, std::move(name)); }
    /// Rvalue overload of `image`.
    request image(std::string name) && { return std::move(image(std::move(name))); }

    /// Runs the command as `NAME` or `UID`, with an optional `:GROUP` or `:GID`. Names are those of the image.
    ///
    /// Root gets the capabilities that package managers need, and its container is never reused. In a sandbox that was
    /// opened as root, each command may name a user of its own. See docs/reference/images.md for what this gives up.
    request& user(std::string name) & { return set(values_.user, std::move(name)); }
    /// Rvalue overload of `user`.
    request user(std::string name) && { return std::move(user(std::move(name))); }

    /// Makes the container's root file system writable. What is written there counts towards `disk`. It cannot be
    /// reset, so this needs `isolation::fresh` or a sandbox.
    request& writable_root(bool enabled = true) & { return set(values_.writable_root, enabled); }
    /// Rvalue overload of `writable_root`.
    request writable_root(bool enabled = true) && { return std::move(writable_root(enabled)); }

    /// Runs the image as its author built it: with its own user, which is often root, and its own home folder,
    /// variables and working directory, on a writable root. `user`, `env` and `cwd` still override the image's
    /// settings.
    request& as_built(bool enabled = true) & { return set(values_.as_built, enabled); }
    /// Rvalue overload of `as_built`.
    request as_built(bool enabled = true) && { return std::move(as_built(enabled)); }

    /// Sets whether the container serves only this run, or is reset and reused.
    request& isolation(cofferdam::isolation mode) & { return set(values_.isolation, mode); }
    /// Rvalue overload of `isolation`.
    request isolation(cofferdam::isolation mode) && { return std::move(isolation(mode)); }

    // The workspace and other host folders.

    /// Sets the workspace, which is the only host folder that the command can change. By default the workspace is an
    /// empty folder in memory.
    request& workspace(std::filesystem::path folder, access mode) & {
        return set(values_.workspace, std::move(folder)).set(values_.workspace_access, mode);
    }
    /// Rvalue overload of `workspace`.
    request workspace(std::filesystem::path folder, access mode) && {
        return std::move(workspace(std::move(folder), mode));
    }

    /// As above, with `access::read_write`, or in a sandbox with the sandbox's access.
    request& workspace(std::filesystem::path folder) & {
        return workspace(std::move(folder), access::read_write).record(&values_.workspace_access, false);
    }
    /// Rvalue overload of `workspace`.
    request workspace(std::filesystem::path folder) && { return std::move(workspace(std::move(folder))); }

    /// Uses the tenant's files in a store as the workspace, instead of a host folder. The request must have a `tenant`.
    /// See `<cofferdam/workspaces.hpp>`.
    request& stored_workspace(std::shared_ptr<workspaces> source, access mode) & {
        return set(values_.stored, std::move(source)).set(values_.workspace_access, mode);
    }
    /// Rvalue overload of `stored_workspace`.
    request stored_workspace(std::shared_ptr<workspaces> source, access mode) && {
        return std::move(stored_workspace(std::move(source), mode));
    }

    /// As above, with `access::read_write`, or in a sandbox with the sandbox's access.
    request& stored_workspace(std::shared_ptr<workspaces> source) & {
        return stored_workspace(std::move(source), access::read_write).record(&values_.workspace_access, false);
    }
    /// Rvalue overload of `stored_workspace`.
    request stored_workspace(std::shared_ptr<workspaces> source) && {
        return std::move(stored_workspace(std::move(source)));
    }

    /// Chooses one of the tenant's stored workspaces, by a name of up to 255 bytes. Each has its own files and its own
    /// lock, so that two of a tenant's sandboxes need not wait for each other.
    request& workspace_name(std::string name) & { return set(values_.workspace_name, std::move(name)); }
    /// Rvalue overload of `workspace_name`.
    request workspace_name(std::string name) && { return std::move(workspace_name(std::move(name))); }

    /// Refuses a `workspace` that is outside `folder`. Use it where less trusted code chooses the workspace: commands
    /// can make symbolic links, so a check of your own could be out of date when the run starts.
    request& workspace_root(std::filesystem::path folder) & { return set(values_.workspace_root, std::move(folder)); }
    /// Rvalue overload of `workspace_root`.
    request workspace_root(std::filesystem::path folder) && { return std::move(workspace_root(std::move(folder))); }

    /// Sets the absolute path at which the workspace appears inside the container.
    request& workspace_mount(std::string path) & { return set(values_.workspace_mount, std::move(path)); }
    /// Rvalue overload of `workspace_mount`.
    request workspace_mount(std::string path) && { return std::move(workspace_mount(std::move(path))); }

    /// Mounts the host's `folder` read-only at the absolute `path`, which must be outside the workspace and the
    /// in-memory folders. Any number of runs can share it, also under `clean`. The engine must be on this machine.
    request& mount(std::filesystem::path folder, std::string path) & {
        edit(values_.mounts).insert_or_assign(std::move(path), std::move(folder));
        return *this;
    }
    /// Rvalue overload of `mount`.
    request mount(std::filesystem::path folder, std::string path) && {
        return std::move(mount(std::move(folder), std::move(path)));
    }

    // Time and scheduling.

    /// Sets how long the command may run, counted from its start. The value must be positive and at most
    /// `options::max_timeout`.
    request& timeout(std::chrono::milliseconds duration) & { return set(values_.timeout, duration); }
    /// Rvalue overload of `timeout`.
    request timeout(std::chrono::milliseconds duration) && { return std::move(timeout(duration)); }

    /// Limits the CPU time of all the command's processes together, children and orphans included. A command that uses
    /// more is killed at once, and is `status::timed_out`.
    request& cpu_time(std::optional<std::chrono::milliseconds> duration) & { return set(values_.cpu_time, duration); }
    /// Rvalue overload of `cpu_time`.
    request cpu_time(std::optional<std::chrono::milliseconds> duration) && { return std::move(cpu_time(duration)); }

    /// Sets how long the run may take from its submission, including its waits for the policy, the queue and a
    /// container.
    ///
    /// At the deadline the run is stopped with no `termination_grace`, and is `status::timed_out`. The changes to its
    /// workspace are still saved.
    request& deadline(std::optional<std::chrono::milliseconds> duration) & { return set(values_.deadline, duration); }
    /// Rvalue overload of `deadline`.
    request deadline(std::optional<std::chrono::milliseconds> duration) && { return std::move(deadline(duration)); }

    /// Makes a timeout or a cancellation send SIGTERM first, and wait up to this long before killing the command.
    request& termination_grace(std::chrono::milliseconds duration) & {
        return set(values_.termination_grace, duration);
    }
    /// Rvalue overload of `termination_grace`.
    request termination_grace(std::chrono::milliseconds duration) && { return std::move(termination_grace(duration)); }

    /// Sets how long the run may wait for admission, overriding `admission_options::queue_timeout`.
    request& queue_timeout(std::chrono::milliseconds duration) & { return set(values_.queue_timeout, duration); }
    /// Rvalue overload of `queue_timeout`.
    request queue_timeout(std::chrono::milliseconds duration) && { return std::move(queue_timeout(duration)); }

    /// Sets the priority for `schedulers::by_priority`, which admits higher values first.
    request& priority(int level) & { return set(values_.priority, level); }
    /// Rvalue overload of `priority`.
    request priority(int level) && { return std::move(priority(level)); }

    // Resources.

    /// Limits the container's memory, with no swap beyond the limit. Files in the in-memory folders count towards it.
    /// The smallest valid limit is 6 MiB.
    request& memory(std::optional<std::uint64_t> bytes) & { return set(values_.memory, bytes); }
    /// Rvalue overload of `memory`.
    request memory(std::optional<std::uint64_t> bytes) && { return std::move(memory(bytes)); }

    /// Limits the container's CPU time to that of `count` CPUs. The value may be a fraction, down to 0.01.
    request& cpus(std::optional<double> count) & { return set(values_.cpus, count); }
    /// Rvalue overload of `cpus`.
    request cpus(std::optional<double> count) && { return std::move(cpus(count)); }

    /// Limits the number of processes and threads in the container. Cofferdam's helper process counts as one.
    request& pids(std::optional<std::uint64_t> count) & { return set(values_.pids, count); }
    /// Rvalue overload of `pids`.
    request pids(std::optional<std::uint64_t> count) && { return std::move(pids(count)); }

    /// Limits how much the run or sandbox may add to the host's disk, through its workspace and a writable root.
    ///
    /// Beyond that, its commands and background processes are killed, and `result::limit_hit` is `disk`. The same
    /// happens, whatever the limit, to commands that write while the disk is nearly full.
    request& disk(std::optional<std::uint64_t> bytes) & { return set(values_.disk, bytes); }
    /// Rvalue overload of `disk`.
    request disk(std::optional<std::uint64_t> bytes) && { return std::move(disk(bytes)); }

    /// Limits the size of each file that the command writes.
    request& file_size(std::optional<std::uint64_t> bytes) & { return set(values_.file_size, bytes); }
    /// Rvalue overload of `file_size`.
    request file_size(std::optional<std::uint64_t> bytes) && { return std::move(file_size(bytes)); }

    /// Limits the stack of each process, as `ulimit -s` does. The smallest valid size is 256 KiB.
    request& stack_size(std::optional<std::uint64_t> bytes) & { return set(values_.stack_size, bytes); }
    /// Rvalue overload of `stack_size`.
    request stack_size(std::optional<std::uint64_t> bytes) && { return std::move(stack_size(bytes)); }

    /// Sets the size of each in-memory folder: /tmp, /var/tmp, /dev/shm, the home folder, its .cache, and the workspace
    /// if the request names none.
    request& scratch_size(std::uint64_t bytes) & { return set(values_.scratch_size, bytes); }
    /// Rvalue overload of `scratch_size`.
    request scratch_size(std::uint64_t bytes) && { return std::move(scratch_size(bytes)); }

    /// Sets whether programs in the in-memory folders can be executed.
    request& scratch_executable(bool allowed) & { return set(values_.scratch_executable, allowed); }
    /// Rvalue overload of `scratch_executable`.
    request scratch_executable(bool allowed) && { return std::move(scratch_executable(allowed)); }

    // Output.

    /// Sets how many bytes of each output stream the result keeps, and what happens if the command writes more.
    request& output_limit(std::size_t bytes, overflow action) & {
        return set(values_.output_limit, bytes).set(values_.on_overflow, action);
    }
    /// Rvalue overload of `output_limit`.
    request output_limit(std::size_t bytes, overflow action) && { return std::move(output_limit(bytes, action)); }

    /// As above, with `overflow::keep_ends`, or in a sandbox with the template request's action.
    request& output_limit(std::size_t bytes) & {
        return output_limit(bytes, overflow::keep_ends).record(&values_.on_overflow, false);
    }
    /// Rvalue overload of `output_limit`.
    request output_limit(std::size_t bytes) && { return std::move(output_limit(bytes)); }

    /// Gives the command one stream as both stdout and stderr, as `2>&1` does. All its output is then in `result::out`,
    /// in the order in which it was written.
    request& merge_output(bool enabled = true) & { return set(values_.merge_output, enabled); }
    /// Rvalue overload of `merge_output`.
    request merge_output(bool enabled = true) && { return std::move(merge_output(enabled)); }

    /// Sets how many bytes of `result::outputs` a cell may have, up to 256 MiB.
    request& display_limit(std::size_t bytes) & { return set(values_.display_limit, bytes); }
    /// Rvalue overload of `display_limit`.
    request display_limit(std::size_t bytes) && { return std::move(display_limit(bytes)); }

    // The network.

    /// Lets the command call the HTTP API at `url` through the API bridge, a reverse proxy in the runner's process.
    ///
    /// The command finds the bridge's address in `COFFERDAM_API_URL`, and must send the token in `COFFERDAM_API_TOKEN`.
    request& api_bridge(std::optional<std::string> url) & { return set(values_.network.api_bridge, std::move(url)); }
    /// Rvalue overload of `api_bridge`.
    request api_bridge(std::optional<std::string> url) && { return std::move(api_bridge(std::move(url))); }

    /// Adds an HTTP method that the API bridge forwards. If none is added, it forwards all but TRACE and CONNECT.
    request& api_method(std::string method) & {
        edit(values_.network.api_methods).push_back(std::move(method));
        return *this;
    }
    /// Rvalue overload of `api_method`.
    request api_method(std::string method) && { return std::move(api_method(std::move(method))); }

    /// Adds a path at or below which the API bridge forwards requests. If none is added, it forwards any path.
    request& api_path(std::string prefix) & {
        edit(values_.network.api_paths).push_back(std::move(prefix));
        return *this;
    }
    /// Rvalue overload of `api_path`.
    request api_path(std::string prefix) && { return std::move(api_path(std::move(prefix))); }

    /// Makes the API bridge set a header, such as a credential, on each request. The command never sees the header
    /// unless the API echoes it.
    request& api_header(std::string name, std::string value) & {
        edit(values_.network.api_headers).insert_or_assign(std::move(name), std::move(value));
        return *this;
    }
    /// Rvalue overload of `api_header`.
    request api_header(std::string name, std::string value) && {
        return std::move(api_header(std::move(name), std::move(value)));
    }

    /// Lets the command reach `HOST[:PORT]` or `*.DOMAIN[:PORT]` through an HTTP proxy. Without a port, ports 80 and
    /// 443 are allowed.
    request& allow_host(std::string host) & {
        edit(values_.network.allowed_hosts).push_back(std::move(host));
        return *this;
    }
    /// Rvalue overload of `allow_host`.
    request allow_host(std::string host) && { return std::move(allow_host(std::move(host))); }

    /// Connects the container to a Docker bridge network of your own, on which Cofferdam filters nothing. The command
    /// also receives `COFFERDAM_API_TOKEN`.
    request& network(std::optional<std::string> name) & { return set(values_.network.name, std::move(name)); }
    /// Rvalue overload of `network`.
    request network(std::optional<std::string> name) && { return std::move(network(std::move(name))); }

    /// Sets the audience of the command's API token. See `<cofferdam/tokens.hpp>`.
    request& token_audience(std::string audience) & { return set(values_.network.token_audience, std::move(audience)); }
    /// Rvalue overload of `token_audience`.
    request token_audience(std::string audience) && { return std::move(token_audience(std::move(audience))); }

    /// Adds a scope to the command's API token.
    request& token_scope(std::string scope) & {
        edit(values_.network.token_scopes).push_back(std::move(scope));
        return *this;
    }
    /// Rvalue overload of `token_scope`.
    request token_scope(std::string scope) && { return std::move(token_scope(std::move(scope))); }

private:
    [[nodiscard]] request with_python_program(std::vector<std::string> words, std::string program,
                                              argument_list arguments) const {
        words.push_back(std::move(program));
        for (auto& argument : arguments.arguments_) {
            words.push_back(std::move(argument));
        }
        return {{std::nullopt, std::move(words), true}, values_};
    }

    friend struct detail::request_access;

    request(command program, const settings& others) : values_{std::move(program), others} {}

    /// Records whether the setting at `member` is set. Throws `std::logic_error` if the table of settings lacks it.
    request& record(const void* member, bool was_set = true);

    template <class Member, class Value>
    request& set(Member& member, Value&& value) {
        member = std::forward<Value>(value);
        return record(&member);
    }

    template <class Member>
    Member& edit(Member& member) {
        record(&member);
        return member;
    }

    contents values_;
};

} // namespace cofferdam
