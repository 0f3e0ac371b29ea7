#pragma once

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
struct impl_access;
} // namespace detail

/// The image that a request uses by default, and that `runner::async_build_image` builds by default.
inline constexpr std::string_view default_image = "cofferdam-sandbox:latest";

/// Selects whether a container serves one run or several.
enum class isolation {
    fresh, ///< The container serves this run only.
    reuse, ///< The container is reset, and serves later runs with the same tenant, workspace, image and limits.
           ///< Without a tenant or a workspace, it is as `clean`.
    clean, ///< The container is reset, and serves later runs of any tenant. See docs/clean.md.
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
/// Start with `script` or `argv`, and chain setters. Those two are static, so `model.script("...")` has none of the
/// settings of `model`: use `with_script` for that.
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

    /// Describes the network access of a command. By default it has none. See docs/network.md.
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

    /// Records which settings have been set. Each member has the name of one in `settings`.
    ///
    /// In a sandbox, a setting that has been set is the request's own even if it equals the default, and the others
    /// come from the template request. The setters of `request` keep this up to date. An empty text always counts as
    /// not set.
    struct given_settings {
        bool workspace_access = false;
        bool workspace_mount = false;
        bool image = false;
        bool memory = false;
        bool cpus = false;
        bool pids = false;
        bool file_size = false;
        bool scratch_size = false;
        bool scratch_executable = false;
        bool as_built = false;
        bool writable_root = false;
        bool termination_grace = false;
        bool output_limit = false;
        bool on_overflow = false;
        bool cpu_time = false;
        bool stack_size = false;
        bool deadline = false;
        bool merge_output = false;
        bool disk = false;
    };

    /// Holds all the values of a request, for a policy or a scheduler to read.
    ///
    /// The initial values are the defaults. The setters of `request` describe each value in full.
    struct settings {
        /// Constructs the defaults. Declaring this keeps the type from being an aggregate; see `request`.
        settings() = default;

        /// The shell script to run. If it is absent, `argv` is run.
        std::optional<std::string> script;

        /// The program and its arguments. It must be empty if there is a `script`.
        std::vector<std::string> argv;

        /// The whole of stdin, if it is given in advance.
        std::optional<std::string> input;

        /// Whether stdin will come through the `async_write` of a `running_command` or `process`. The runner sets this.
        bool streams_input = false;

        /// The environment variables to set on top of the image's.
        std::map<std::string, std::string> env;

        /// The working directory inside the container. If it is empty, the command starts in the workspace.
        std::string cwd;

        /// The host folder to use as the workspace. A policy sees the path with symbolic links resolved.
        std::optional<std::filesystem::path> workspace;

        /// The source of the tenant's stored workspace. If this is set, a policy also sees the tenant's folder in
        /// `workspace`.
        std::shared_ptr<workspaces> stored;

        /// Whether the command may change the workspace.
        access workspace_access = access::read_write;

        /// The path of the workspace inside the container.
        std::string workspace_mount = "/home/agent/workspace";

        /// The name of the container image.
        std::string image{default_image};

        /// Whether the container may serve later runs.
        cofferdam::isolation isolation = cofferdam::isolation::fresh;

        /// The user or customer whom the run is for.
        std::string tenant;

        /// The tool that a language model called, for the policy and the audit log.
        std::string tool;

        /// What the command is meant to do, for the policy and the audit log.
        std::string intent;

        /// The state of the application's workflow, for the policy and the audit log.
        std::string workflow_state;

        /// A token from `policy::approvals::issue`, or an empty string.
        std::string approval_token;

        /// The priority for `schedulers::by_priority`. Higher values go first.
        int priority = 0;

        /// How long the command may run.
        std::chrono::milliseconds timeout = std::chrono::seconds{30};

        /// The time between SIGTERM and SIGKILL when the command is stopped.
        std::chrono::milliseconds termination_grace{0};

        /// How long the run may wait for admission. If it is absent, the runner's setting applies.
        std::optional<std::chrono::milliseconds> queue_timeout;

        /// The container's memory limit, in bytes.
        std::optional<std::uint64_t> memory = 512UL << 20U;

        /// The container's CPU limit, as a number of CPUs.
        std::optional<double> cpus = 1.0;

        /// The container's limit on processes and threads.
        std::optional<std::uint64_t> pids = 100;

        /// The size limit for each file that the command writes, in bytes.
        std::optional<std::uint64_t> file_size;

        /// The size of each in-memory folder, in bytes.
        std::uint64_t scratch_size = 64UL << 20U;

        /// Whether programs in the in-memory folders can be executed.
        bool scratch_executable = true;

        /// How many bytes of each output stream the result keeps.
        std::size_t output_limit = 1UL << 20U;

        /// What happens when a stream exceeds `output_limit`.
        overflow on_overflow = overflow::keep_ends;

        /// The command's network access.
        networking network;

        /// The files to transfer before and after the command.
        transfers files;

        /// The name of the sandbox's persistent shell to run in, or an empty string for none.
        std::string shell;

        /// The rows and columns of the pseudo-terminal, if the command runs on one.
        std::optional<std::pair<std::uint16_t, std::uint16_t>> terminal;

        /// Whether `timeout` was set explicitly. If so, it overrides a sandbox's timeout even if it equals the default.
        bool timeout_given = false;

        /// The user whom the command runs as: `NAME` or `UID`, with an optional `:GROUP` or `:GID`. If it is empty,
        /// that is the default user, or with `as_built` the image's.
        std::string user;

        /// Whether the request asks for a writable root file system. A policy should use `has_writable_root`.
        bool writable_root = false;

        /// Whether the command gets the image's own user, home folder, variables and working directory.
        bool as_built = false;

        /// Whether `argv` is `python3 -c SOURCE`, which may start warm. See `request::python`.
        bool warm_python = false;

        /// The modules that a warm interpreter has imported ahead.
        std::vector<std::string> preload;

        /// The settings that have been set. `timeout_given` says the same of `timeout`.
        given_settings given;

        /// How much CPU time the command's processes may use together.
        std::optional<std::chrono::milliseconds> cpu_time;

        /// The size limit for the stack of each process, in bytes. If it is absent, the engine's default applies.
        std::optional<std::uint64_t> stack_size;

        /// How long the run may take from its submission, with every wait included.
        std::optional<std::chrono::milliseconds> deadline;

        /// The caller's own name for the run.
        std::string label;

        /// The host folder that is mounted read-only at each path. A policy sees it with symbolic links resolved.
        std::map<std::string, std::filesystem::path> mounts;

        /// Whether the command's stderr is the same stream as its stdout.
        bool merge_output = false;

        /// How much the run or sandbox may add to the host's disk, in bytes.
        std::optional<std::uint64_t> disk = 10UL << 30U;

        /// The folder that `workspace` must be or lie in, once symbolic links are resolved.
        std::optional<std::filesystem::path> workspace_root;

        /// Makes the command `python3 -c source`, as `request::python` does.
        void set_python(std::string source) {
            argv = {"python3", "-c"};
            argv.push_back(std::move(source));
            warm_python = true;
        }

        /// Returns whether the container's root file system is writable, which `as_built` implies.
        [[nodiscard]] bool has_writable_root() const noexcept { return writable_root || as_built; }

        /// Returns whether the command's stdin is streamed or has any content.
        [[nodiscard]] bool has_input() const noexcept { return streams_input || (input && !input->empty()); }
    };

    /// Creates a request that runs `text` as `bash -c` would.
    [[nodiscard]] static request script(std::string text) {
        settings values;
        values.script = std::move(text);
        return request{std::move(values)};
    }

    /// Creates a request that runs a program directly. No shell interprets the arguments.
    [[nodiscard]] static request argv(argument_list arguments) {
        settings values;
        values.argv = std::move(arguments.arguments_);
        return request{std::move(values)};
    }

    /// Creates a request that gives the result of `python3 -c source`. A policy sees that `argv`.
    ///
    /// Under `clean` and `reuse`, and in a sandbox, it runs in a fork of an interpreter that has already started. See
    /// docs/python.md.
    [[nodiscard]] static request python(std::string source) {
        settings values;
        values.set_python(std::move(source));
        return request{std::move(values)};
    }

    /// Returns a copy of this request whose command is the script `text`. It keeps the tenant and every other setting.
    [[nodiscard]] request with_script(std::string text) const {
        auto copy = without_command();
        copy.values_.script = std::move(text);
        return copy;
    }

    /// As `with_script`, for a program that is run directly.
    [[nodiscard]] request with_argv(argument_list arguments) const {
        auto copy = without_command();
        copy.values_.argv = std::move(arguments.arguments_);
        return copy;
    }

    /// As `with_script`, for Python source. See `python`.
    [[nodiscard]] request with_python(std::string source) const {
        auto copy = without_command();
        copy.values_.set_python(std::move(source));
        return copy;
    }

    /// Creates a request from settings that were built elsewhere, such as from a configuration file.
    explicit request(settings values) : values_(std::move(values)) {}

    /// Returns the request's settings.
    [[nodiscard]] const settings& values() const& { return values_; }

    /// Moves the settings out of the request.
    [[nodiscard]] settings values() && { return std::move(values_); }

    /// Sets the whole of the command's stdin. If `bytes` is empty, stdin is /dev/null. Otherwise it is a regular
    /// file, unless it is over an eighth of the memory limit or goes to a persistent shell, where it is a pipe.
    ///
    /// Without this call, stdin is /dev/null for `async_run`, and stays open for writing for `async_start` and
    /// `async_spawn`.
    request& input(std::string bytes) & {
        values_.input = std::move(bytes);
        return *this;
    }
    /// Rvalue overload of `input`.
    request input(std::string bytes) && { return std::move(input(std::move(bytes))); }

    /// Sets one environment variable, overriding the image's value. Nothing is inherited from the host's environment.
    request& env(std::string name, std::string value) & {
        values_.env.insert_or_assign(std::move(name), std::move(value));
        return *this;
    }
    /// Rvalue overload of `env`.
    request env(std::string name, std::string value) && { return std::move(env(std::move(name), std::move(value))); }

    /// Sets the working directory inside the container. A relative path starts at the workspace.
    request& cwd(std::string path) & {
        values_.cwd = std::move(path);
        return *this;
    }
    /// Rvalue overload of `cwd`.
    request cwd(std::string path) && { return std::move(cwd(std::move(path))); }

    /// Sets the workspace, which is the only host folder that the command can change. By default the workspace is an
    /// empty folder in memory.
    request& workspace(std::filesystem::path folder, access mode) & {
        values_.workspace = std::move(folder);
        values_.workspace_access = mode;
        values_.given.workspace_access = true;
        return *this;
    }
    /// Rvalue overload of `workspace`.
    request workspace(std::filesystem::path folder, access mode) && {
        return std::move(workspace(std::move(folder), mode));
    }

    /// As above, with `access::read_write`, or in a sandbox with the sandbox's access.
    request& workspace(std::filesystem::path folder) & {
        workspace(std::move(folder), access::read_write).values_.given.workspace_access = false;
        return *this;
    }
    /// Rvalue overload of `workspace`.
    request workspace(std::filesystem::path folder) && { return std::move(workspace(std::move(folder))); }

    /// Uses the tenant's files in a store as the workspace, instead of a host folder. The request must have a `tenant`.
    /// See `<cofferdam/workspaces.hpp>`.
    request& stored_workspace(std::shared_ptr<workspaces> source, access mode) & {
        values_.stored = std::move(source);
        values_.workspace_access = mode;
        values_.given.workspace_access = true;
        return *this;
    }
    /// Rvalue overload of `stored_workspace`.
    request stored_workspace(std::shared_ptr<workspaces> source, access mode) && {
        return std::move(stored_workspace(std::move(source), mode));
    }

    /// As above, with `access::read_write`, or in a sandbox with the sandbox's access.
    request& stored_workspace(std::shared_ptr<workspaces> source) & {
        stored_workspace(std::move(source), access::read_write).values_.given.workspace_access = false;
        return *this;
    }
    /// Rvalue overload of `stored_workspace`.
    request stored_workspace(std::shared_ptr<workspaces> source) && {
        return std::move(stored_workspace(std::move(source)));
    }

    /// Sets the absolute path at which the workspace appears inside the container.
    request& workspace_mount(std::string path) & {
        values_.workspace_mount = std::move(path);
        values_.given.workspace_mount = true;
        return *this;
    }
    /// Rvalue overload of `workspace_mount`.
    request workspace_mount(std::string path) && { return std::move(workspace_mount(std::move(path))); }

    /// Mounts the host's `folder` read-only at the absolute `path`, which must be outside the workspace and the
    /// in-memory folders. Any number of runs can share it, also under `clean`. The engine must be on this machine.
    request& mount(std::filesystem::path folder, std::string path) & {
        values_.mounts.insert_or_assign(std::move(path), std::move(folder));
        return *this;
    }
    /// Rvalue overload of `mount`.
    request mount(std::filesystem::path folder, std::string path) && {
        return std::move(mount(std::move(folder), std::move(path)));
    }

    /// Sets the container image, which may be any Linux image. `options::pull` says what happens if the engine lacks
    /// it.
    request& image(std::string name) & {
        values_.image = std::move(name);
        values_.given.image = true;
        return *this;
    }
    /// Rvalue overload of `image`.
    request image(std::string name) && { return std::move(image(std::move(name))); }

    /// Runs the command as `NAME` or `UID`, with an optional `:GROUP` or `:GID`. Names are those of the image.
    ///
    /// Root gets the capabilities that package managers need, and its container is never reused. In a sandbox that was
    /// opened as root, each command may name a user of its own. See docs/images.md for what this gives up.
    request& user(std::string name) & {
        values_.user = std::move(name);
        return *this;
    }
    /// Rvalue overload of `user`.
    request user(std::string name) && { return std::move(user(std::move(name))); }

    /// Makes the container's root file system writable. What is written there takes the engine's disk, with no limit on
    /// its total size. It cannot be reset, so this needs `isolation::fresh` or a sandbox.
    request& writable_root(bool enabled = true) & {
        values_.writable_root = enabled;
        values_.given.writable_root = true;
        return *this;
    }
    /// Rvalue overload of `writable_root`.
    request writable_root(bool enabled = true) && { return std::move(writable_root(enabled)); }

    /// Runs the image as its author built it: with its own user, which is often root, and its own home folder,
    /// variables and working directory, on a writable root. `user`, `env` and `cwd` still override the image's
    /// settings.
    request& as_built(bool enabled = true) & {
        values_.as_built = enabled;
        values_.given.as_built = true;
        return *this;
    }
    /// Rvalue overload of `as_built`.
    request as_built(bool enabled = true) && { return std::move(as_built(enabled)); }

    /// Sets whether the container serves only this run, or is reset and reused.
    request& isolation(cofferdam::isolation mode) & {
        values_.isolation = mode;
        return *this;
    }
    /// Rvalue overload of `isolation`.
    request isolation(cofferdam::isolation mode) && { return std::move(isolation(mode)); }

    /// Sets the user or customer whom the run is for. Tenants share a container only under `clean`.
    request& tenant(std::string name) & {
        values_.tenant = std::move(name);
        return *this;
    }
    /// Rvalue overload of `tenant`.
    request tenant(std::string name) && { return std::move(tenant(std::move(name))); }

    /// Sets your own name for the run, such as a submission's id. The observer and the audit log get it.
    request& label(std::string text) & {
        values_.label = std::move(text);
        return *this;
    }
    /// Rvalue overload of `label`.
    request label(std::string text) && { return std::move(label(std::move(text))); }

    /// Records which tool a language model called, for the policy and the audit log.
    request& tool(std::string text) & {
        values_.tool = std::move(text);
        return *this;
    }
    /// Rvalue overload of `tool`.
    request tool(std::string text) && { return std::move(tool(std::move(text))); }

    /// Records what the command is meant to do, for the policy and the audit log.
    request& intent(std::string text) & {
        values_.intent = std::move(text);
        return *this;
    }
    /// Rvalue overload of `intent`.
    request intent(std::string text) && { return std::move(intent(std::move(text))); }

    /// Records the state of the application's workflow, for the policy and the audit log.
    request& workflow_state(std::string text) & {
        values_.workflow_state = std::move(text);
        return *this;
    }
    /// Rvalue overload of `workflow_state`.
    request workflow_state(std::string text) && { return std::move(workflow_state(std::move(text))); }

    /// Attaches a token from `policy::approvals::issue`. The token is consumed only if the policy requires approval.
    request& approval_token(std::string text) & {
        values_.approval_token = std::move(text);
        return *this;
    }
    /// Rvalue overload of `approval_token`.
    request approval_token(std::string text) && { return std::move(approval_token(std::move(text))); }

    /// Sets the priority for `schedulers::by_priority`, which admits higher values first.
    request& priority(int level) & {
        values_.priority = level;
        return *this;
    }
    /// Rvalue overload of `priority`.
    request priority(int level) && { return std::move(priority(level)); }

    /// Sets how long the command may run, counted from its start. The value must be positive and at most
    /// `options::max_timeout`.
    request& timeout(std::chrono::milliseconds duration) & {
        values_.timeout = duration;
        values_.timeout_given = true;
        return *this;
    }
    /// Rvalue overload of `timeout`.
    request timeout(std::chrono::milliseconds duration) && { return std::move(timeout(duration)); }

    /// Limits the CPU time of all the command's processes together, children and orphans included. A command that uses
    /// more is killed at once, and is `status::timed_out`.
    request& cpu_time(std::optional<std::chrono::milliseconds> duration) & {
        values_.cpu_time = duration;
        values_.given.cpu_time = true;
        return *this;
    }
    /// Rvalue overload of `cpu_time`.
    request cpu_time(std::optional<std::chrono::milliseconds> duration) && { return std::move(cpu_time(duration)); }

    /// Sets how long the run may take from its submission, including its waits for the policy, the queue and a
    /// container.
    ///
    /// At the deadline the run is stopped with no `termination_grace`, and is `status::timed_out`. The changes to its
    /// workspace are still saved.
    request& deadline(std::optional<std::chrono::milliseconds> duration) & {
        values_.deadline = duration;
        values_.given.deadline = true;
        return *this;
    }
    /// Rvalue overload of `deadline`.
    request deadline(std::optional<std::chrono::milliseconds> duration) && { return std::move(deadline(duration)); }

    /// Makes a timeout or a cancellation send SIGTERM first, and wait up to this long before killing the command.
    request& termination_grace(std::chrono::milliseconds duration) & {
        values_.termination_grace = duration;
        values_.given.termination_grace = true;
        return *this;
    }
    /// Rvalue overload of `termination_grace`.
    request termination_grace(std::chrono::milliseconds duration) && { return std::move(termination_grace(duration)); }

    /// Sets how long the run may wait for admission, overriding `admission_options::queue_timeout`.
    request& queue_timeout(std::chrono::milliseconds duration) & {
        values_.queue_timeout = duration;
        return *this;
    }
    /// Rvalue overload of `queue_timeout`.
    request queue_timeout(std::chrono::milliseconds duration) && { return std::move(queue_timeout(duration)); }

    /// Limits the container's memory, with no swap beyond the limit. Files in the in-memory folders count towards it.
    /// The smallest valid limit is 6 MiB.
    request& memory(std::optional<std::uint64_t> bytes) & {
        values_.memory = bytes;
        values_.given.memory = true;
        return *this;
    }
    /// Rvalue overload of `memory`.
    request memory(std::optional<std::uint64_t> bytes) && { return std::move(memory(bytes)); }

    /// Limits the container's CPU time to that of `count` CPUs. The value may be a fraction, down to 0.01.
    request& cpus(std::optional<double> count) & {
        values_.cpus = count;
        values_.given.cpus = true;
        return *this;
    }
    /// Rvalue overload of `cpus`.
    request cpus(std::optional<double> count) && { return std::move(cpus(count)); }

    /// Limits the number of processes and threads in the container. Cofferdam's helper process counts as one.
    request& pids(std::optional<std::uint64_t> count) & {
        values_.pids = count;
        values_.given.pids = true;
        return *this;
    }
    /// Rvalue overload of `pids`.
    request pids(std::optional<std::uint64_t> count) && { return std::move(pids(count)); }

    /// Limits how much the run or sandbox may add to the host's disk, through its workspace and a writable root.
    ///
    /// Beyond that, its commands and background processes are killed, and `result::limit_hit` is `disk`. The same
    /// happens, whatever the limit, to commands that write while the disk is nearly full.
    request& disk(std::optional<std::uint64_t> bytes) & {
        values_.disk = bytes;
        values_.given.disk = true;
        return *this;
    }
    /// Rvalue overload of `disk`.
    request disk(std::optional<std::uint64_t> bytes) && { return std::move(disk(bytes)); }

    /// Refuses a `workspace` that is outside `folder`. Use it where less trusted code chooses the workspace: commands
    /// can make symbolic links, so a check of your own could be out of date when the run starts.
    request& workspace_root(std::filesystem::path folder) & {
        values_.workspace_root = std::move(folder);
        return *this;
    }
    /// Rvalue overload of `workspace_root`.
    request workspace_root(std::filesystem::path folder) && { return std::move(workspace_root(std::move(folder))); }

    /// Limits the size of each file that the command writes.
    request& file_size(std::optional<std::uint64_t> bytes) & {
        values_.file_size = bytes;
        values_.given.file_size = true;
        return *this;
    }
    /// Rvalue overload of `file_size`.
    request file_size(std::optional<std::uint64_t> bytes) && { return std::move(file_size(bytes)); }

    /// Limits the stack of each process, as `ulimit -s` does. The smallest valid size is 256 KiB.
    request& stack_size(std::optional<std::uint64_t> bytes) & {
        values_.stack_size = bytes;
        values_.given.stack_size = true;
        return *this;
    }
    /// Rvalue overload of `stack_size`.
    request stack_size(std::optional<std::uint64_t> bytes) && { return std::move(stack_size(bytes)); }

    /// Sets the size of each in-memory folder: /tmp, /var/tmp, /dev/shm, the home folder, its .cache, and the workspace
    /// if the request names none.
    request& scratch_size(std::uint64_t bytes) & {
        values_.scratch_size = bytes;
        values_.given.scratch_size = true;
        return *this;
    }
    /// Rvalue overload of `scratch_size`.
    request scratch_size(std::uint64_t bytes) && { return std::move(scratch_size(bytes)); }

    /// Sets whether programs in the in-memory folders can be executed.
    request& scratch_executable(bool allowed) & {
        values_.scratch_executable = allowed;
        values_.given.scratch_executable = true;
        return *this;
    }
    /// Rvalue overload of `scratch_executable`.
    request scratch_executable(bool allowed) && { return std::move(scratch_executable(allowed)); }

    /// Sets how many bytes of each output stream the result keeps, and what happens if the command writes more.
    request& output_limit(std::size_t bytes, overflow action) & {
        values_.output_limit = bytes;
        values_.given.output_limit = true;
        values_.on_overflow = action;
        values_.given.on_overflow = true;
        return *this;
    }
    /// Rvalue overload of `output_limit`.
    request output_limit(std::size_t bytes, overflow action) && { return std::move(output_limit(bytes, action)); }

    /// As above, with `overflow::keep_ends`, or in a sandbox with the template request's action.
    request& output_limit(std::size_t bytes) & {
        output_limit(bytes, overflow::keep_ends).values_.given.on_overflow = false;
        return *this;
    }
    /// Rvalue overload of `output_limit`.
    request output_limit(std::size_t bytes) && { return std::move(output_limit(bytes)); }

    /// Gives the command one stream as both stdout and stderr, as `2>&1` does. All its output is then in `result::out`,
    /// in the order in which it was written.
    request& merge_output(bool enabled = true) & {
        values_.merge_output = enabled;
        values_.given.merge_output = true;
        return *this;
    }
    /// Rvalue overload of `merge_output`.
    request merge_output(bool enabled = true) && { return std::move(merge_output(enabled)); }

    /// Lets the command call the HTTP API at `url` through the API bridge, a reverse proxy in the runner's process.
    ///
    /// The command finds the bridge's address in `COFFERDAM_API_URL`, and must send the token in `COFFERDAM_API_TOKEN`.
    request& api_bridge(std::string url) & {
        values_.network.api_bridge = std::move(url);
        return *this;
    }
    /// Rvalue overload of `api_bridge`.
    request api_bridge(std::string url) && { return std::move(api_bridge(std::move(url))); }

    /// Adds an HTTP method that the API bridge forwards. If none is added, it forwards all but TRACE and CONNECT.
    request& api_method(std::string method) & {
        values_.network.api_methods.push_back(std::move(method));
        return *this;
    }
    /// Rvalue overload of `api_method`.
    request api_method(std::string method) && { return std::move(api_method(std::move(method))); }

    /// Adds a path at or below which the API bridge forwards requests. If none is added, it forwards any path.
    request& api_path(std::string prefix) & {
        values_.network.api_paths.push_back(std::move(prefix));
        return *this;
    }
    /// Rvalue overload of `api_path`.
    request api_path(std::string prefix) && { return std::move(api_path(std::move(prefix))); }

    /// Makes the API bridge set a header, such as a credential, on each request. The command never sees the header
    /// unless the API echoes it.
    request& api_header(std::string name, std::string value) & {
        values_.network.api_headers.insert_or_assign(std::move(name), std::move(value));
        return *this;
    }
    /// Rvalue overload of `api_header`.
    request api_header(std::string name, std::string value) && {
        return std::move(api_header(std::move(name), std::move(value)));
    }

    /// Lets the command reach `HOST[:PORT]` or `*.DOMAIN[:PORT]` through an HTTP proxy. Without a port, ports 80 and
    /// 443 are allowed.
    request& allow_host(std::string host) & {
        values_.network.allowed_hosts.push_back(std::move(host));
        return *this;
    }
    /// Rvalue overload of `allow_host`.
    request allow_host(std::string host) && { return std::move(allow_host(std::move(host))); }

    /// Connects the container to a Docker bridge network of your own, on which Cofferdam filters nothing. The command
    /// also receives `COFFERDAM_API_TOKEN`.
    request& network(std::string name) & {
        values_.network.name = std::move(name);
        return *this;
    }
    /// Rvalue overload of `network`.
    request network(std::string name) && { return std::move(network(std::move(name))); }

    /// Sets the audience of the command's API token. See `<cofferdam/tokens.hpp>`.
    request& token_audience(std::string audience) & {
        values_.network.token_audience = std::move(audience);
        return *this;
    }
    /// Rvalue overload of `token_audience`.
    request token_audience(std::string audience) && { return std::move(token_audience(std::move(audience))); }

    /// Adds a scope to the command's API token.
    request& token_scope(std::string scope) & {
        values_.network.token_scopes.push_back(std::move(scope));
        return *this;
    }
    /// Rvalue overload of `token_scope`.
    request token_scope(std::string scope) && { return std::move(token_scope(std::move(scope))); }

    /// Writes a file in the container before the command starts, as `sandbox::async_write_file` does. If the write
    /// fails, the run fails.
    request& file(std::string path, std::string bytes) & {
        values_.files.modes.erase(path);
        values_.files.written.insert_or_assign(std::move(path), std::move(bytes));
        return *this;
    }
    /// Rvalue overload of `file`.
    request file(std::string path, std::string bytes) && { return std::move(file(std::move(path), std::move(bytes))); }

    /// As the other `file`, and gives the file the permissions `mode`, which may be at most 0777.
    request& file(std::string path, std::string bytes, std::filesystem::perms mode) & {
        values_.files.written.insert_or_assign(path, std::move(bytes));
        values_.files.modes.insert_or_assign(std::move(path), mode);
        return *this;
    }
    /// Rvalue overload of `file`.
    request file(std::string path, std::string bytes, std::filesystem::perms mode) && {
        return std::move(file(std::move(path), std::move(bytes), mode));
    }

    /// Copies a host file or folder into the container, as `sandbox::async_copy_in` does. The copy is made before any
    /// `file` is written. If it fails, the run fails.
    request& copy_in(std::filesystem::path source, std::string folder) & {
        values_.files.copied_in.emplace_back(std::move(source), std::move(folder));
        return *this;
    }
    /// Rvalue overload of `copy_in`.
    request copy_in(std::filesystem::path source, std::string folder) && {
        return std::move(copy_in(std::move(source), std::move(folder)));
    }

    /// Reads a file into `result::files` after the command ends, even after a timeout. If the read fails, the result
    /// has a warning.
    request& collect(std::string path) & {
        values_.files.collected.push_back(std::move(path));
        return *this;
    }
    /// Rvalue overload of `collect`.
    request collect(std::string path) && { return std::move(collect(std::move(path))); }

    /// Copies a file or folder from the container to the host, as `sandbox::async_copy_out` does. The copy is made
    /// after every `collect`. If it fails, the result has a warning.
    request& copy_out(std::string source, std::filesystem::path folder) & {
        values_.files.copied_out.emplace_back(std::move(source), std::move(folder));
        return *this;
    }
    /// Rvalue overload of `copy_out`.
    request copy_out(std::string source, std::filesystem::path folder) && {
        return std::move(copy_out(std::move(source), std::move(folder)));
    }

    /// Runs the command in the sandbox's persistent shell called `name`, which is started on first use.
    ///
    /// The shell keeps its working directory, variables and functions between commands. This setting is valid only for
    /// `sandbox::async_run` and `sandbox::async_start`.
    request& shell(std::string name) & {
        values_.shell = std::move(name);
        return *this;
    }
    /// Rvalue overload of `shell`.
    request shell(std::string name) && { return std::move(shell(std::move(name))); }

    /// Runs the command on a pseudo-terminal of this size. This setting is valid only for `sandbox::async_spawn`.
    request& terminal(std::uint16_t rows, std::uint16_t columns) & {
        values_.terminal.emplace(rows, columns);
        return *this;
    }
    /// Rvalue overload of `terminal`.
    request terminal(std::uint16_t rows, std::uint16_t columns) && { return std::move(terminal(rows, columns)); }

    /// Has the interpreter of a `python` request import `module` ahead, so that the program's own import costs nothing.
    /// Other requests ignore this.
    request& preload(std::string module) & {
        values_.preload.push_back(std::move(module));
        return *this;
    }
    /// Rvalue overload of `preload`.
    request preload(std::string module) && { return std::move(preload(std::move(module))); }

private:
    friend struct detail::impl_access;

    settings values_;

    [[nodiscard]] request without_command() const {
        auto copy = *this;
        copy.values_.script.reset();
        copy.values_.argv.clear();
        copy.values_.warm_python = false;
        return copy;
    }
};

} // namespace cofferdam
