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

namespace detail {
struct insider;
} // namespace detail

inline constexpr std::string_view default_image = "cofferdam-sandbox:latest";

enum class isolation {
    fresh, ///< The container serves this run only.
    reuse, ///< The container is reset, and serves later runs of the same tenant, workspace, image and limits.
};

enum class access { read_write, read_only };

enum class overflow {
    keep_ends, ///< Let the command go on, and keep the first and last halves.
    stop,      ///< Kill the command.
};

/// A program and its arguments: `{"git", "status"}`, or a vector.
/// It takes no `std::initializer_list`, which g++ 12 cannot compile inside a `co_await` expression.
class argument_list {
public:
    argument_list(std::vector<std::string> arguments) : arguments_(std::move(arguments)) {}

    template <std::convertible_to<std::string_view>... Words>
    argument_list(const Words&... arguments) {
        (arguments_.emplace_back(std::string_view{arguments}), ...);
    }

private:
    friend class request;
    std::vector<std::string> arguments_;
};

/// What to run, and under which limits. A limit of `std::nullopt` is no limit.
/// Setters check nothing: a bad request fails with `errc::invalid_request` when it is run.
///
/// This is a builder because g++ 12 destroys an aggregate temporary twice inside a `co_await` expression.
class request {
public:
    /// Files that go in before the command, and come out after it. Paths of the host are `std::filesystem::path`.
    struct transfers {
        transfers() = default;

        std::vector<std::pair<std::filesystem::path, std::string>> copied_in;
        std::map<std::string, std::string> written;
        std::vector<std::string> collected;
        std::vector<std::pair<std::string, std::filesystem::path>> copied_out;
        bool operator==(const transfers&) const = default;
    };

    /// The ways out of the container. By default there is none.
    struct networking {
        networking() = default;

        std::optional<std::string> api_bridge;
        std::vector<std::string> api_methods;
        std::vector<std::string> api_paths;
        std::map<std::string, std::string> api_headers;
        std::vector<std::string> allowed_hosts;
        std::optional<std::string> name; ///< Of a Docker network.
        std::string token_audience = "cofferdam";
        std::vector<std::string> token_scopes;

        [[nodiscard]] bool any() const noexcept { return api_bridge || !allowed_hosts.empty() || name; }
        auto operator<=>(const networking&) const = default;
    };

    /// What a gate or a scheduler reads. The initial values are the defaults.
    struct settings {
        settings() = default; ///< Not an aggregate either.

        std::optional<std::string> script; ///< If absent, `argv` is run.
        std::vector<std::string> argv;
        std::optional<std::string> input;
        bool streams_input = false; ///< Stdin will come through `running_command::async_write`.
        std::map<std::string, std::string> env;
        std::string cwd;
        std::optional<std::filesystem::path> workspace; ///< A gate sees it with links resolved.
        std::shared_ptr<workspaces> stored;             ///< A gate sees the tenant's folder in `workspace` too.
        access workspace_access = access::read_write;
        std::string workspace_mount = "/home/agent/workspace";
        std::string image{default_image};
        cofferdam::isolation isolation = cofferdam::isolation::fresh;
        std::string tenant;
        std::string tool;
        std::string intent;
        std::string workflow_state;
        std::string approval_token;
        int priority = 0;
        std::chrono::milliseconds timeout = std::chrono::seconds{30};
        std::chrono::milliseconds termination_grace{0};
        std::optional<std::chrono::milliseconds> queue_timeout;
        std::optional<std::uint64_t> memory = 512UL << 20U;
        std::optional<double> cpus = 1.0;
        std::optional<std::uint64_t> pids = 100;
        std::optional<std::uint64_t> file_size = 1UL << 30U;
        std::uint64_t scratch_size = 64UL << 20U;
        bool scratch_executable = true;
        std::size_t output_limit = 1UL << 20U;
        overflow on_overflow = overflow::keep_ends;
        networking network;
        transfers files;
        std::string shell;
        std::optional<std::pair<std::uint16_t, std::uint16_t>> terminal; ///< Rows and columns.
        bool timeout_given = false; ///< In a sandbox, `timeout` then counts even if it is the default.

        [[nodiscard]] bool has_input() const noexcept { return streams_input || (input && !input->empty()); }
    };

    /// Runs `text` as `bash -c` would.
    static request script(std::string text) {
        settings values;
        values.script = std::move(text);
        return request{std::move(values)};
    }

    /// Runs a program directly. No shell sees the arguments.
    static request argv(argument_list arguments) {
        settings values;
        values.argv = std::move(arguments.arguments_);
        return request{std::move(values)};
    }

    /// For settings that come from elsewhere, such as a configuration file.
    explicit request(settings values) : values_(std::move(values)) {}

    [[nodiscard]] const settings& values() const& { return values_; }
    [[nodiscard]] settings values() && { return std::move(values_); }

    /// The command's stdin. If it is empty, or for `async_run` not given, stdin is /dev/null.
    request& input(std::string bytes) & {
        values_.input = std::move(bytes);
        return *this;
    }
    request input(std::string bytes) && { return std::move(input(std::move(bytes))); }

    /// Sets one variable, over those of the image. Nothing comes from the host's environment.
    request& env(std::string name, std::string value) & {
        values_.env.insert_or_assign(std::move(name), std::move(value));
        return *this;
    }
    request env(std::string name, std::string value) && { return std::move(env(std::move(name), std::move(value))); }

    /// The working directory, inside the container. A relative one starts at the workspace.
    request& cwd(std::string path) & {
        values_.cwd = std::move(path);
        return *this;
    }
    request cwd(std::string path) && { return std::move(cwd(std::move(path))); }

    /// The one host folder that the command sees. Without it, the workspace is empty and in memory.
    request& workspace(std::filesystem::path folder, access mode = access::read_write) & {
        values_.workspace = std::move(folder);
        values_.workspace_access = mode;
        return *this;
    }
    request workspace(std::filesystem::path folder, access mode = access::read_write) && {
        return std::move(workspace(std::move(folder), mode));
    }

    /// In place of a host folder, the tenant's files in a store. See `<cofferdam/workspaces.hpp>`.
    request& stored_workspace(std::shared_ptr<workspaces> source, access mode = access::read_write) & {
        values_.stored = std::move(source);
        values_.workspace_access = mode;
        return *this;
    }
    request stored_workspace(std::shared_ptr<workspaces> source, access mode = access::read_write) && {
        return std::move(stored_workspace(std::move(source), mode));
    }

    /// Where the workspace appears inside the container.
    request& workspace_mount(std::string path) & {
        values_.workspace_mount = std::move(path);
        return *this;
    }
    request workspace_mount(std::string path) && { return std::move(workspace_mount(std::move(path))); }

    /// Any Linux image that is already on the engine.
    request& image(std::string name) & {
        values_.image = std::move(name);
        return *this;
    }
    request image(std::string name) && { return std::move(image(std::move(name))); }

    request& isolation(cofferdam::isolation mode) & {
        values_.isolation = mode;
        return *this;
    }
    request isolation(cofferdam::isolation mode) && { return std::move(isolation(mode)); }

    /// Whom the run is for. Tenants never share a container.
    request& tenant(std::string name) & {
        values_.tenant = std::move(name);
        return *this;
    }
    request tenant(std::string name) && { return std::move(tenant(std::move(name))); }

    /// For the gate and the audit log: the tool that a model has called.
    request& tool(std::string text) & {
        values_.tool = std::move(text);
        return *this;
    }
    request tool(std::string text) && { return std::move(tool(std::move(text))); }

    /// For the gate and the audit log: what the command is meant to do.
    request& intent(std::string text) & {
        values_.intent = std::move(text);
        return *this;
    }
    request intent(std::string text) && { return std::move(intent(std::move(text))); }

    /// For the gate and the audit log: where the application's workflow stands.
    request& workflow_state(std::string text) & {
        values_.workflow_state = std::move(text);
        return *this;
    }
    request workflow_state(std::string text) && { return std::move(workflow_state(std::move(text))); }

    /// From `policy::approvals::issue`. It is used up only if the gate requires approval.
    request& approval_token(std::string text) & {
        values_.approval_token = std::move(text);
        return *this;
    }
    request approval_token(std::string text) && { return std::move(approval_token(std::move(text))); }

    /// Higher goes first, under `schedulers::by_priority`.
    request& priority(int level) & {
        values_.priority = level;
        return *this;
    }
    request priority(int level) && { return std::move(priority(level)); }

    /// Counted from the command's start.
    request& timeout(std::chrono::milliseconds duration) & {
        values_.timeout = duration;
        values_.timeout_given = true;
        return *this;
    }
    request timeout(std::chrono::milliseconds duration) && { return std::move(timeout(duration)); }

    /// On timeout or cancellation, send SIGTERM and wait this long before killing.
    request& termination_grace(std::chrono::milliseconds duration) & {
        values_.termination_grace = duration;
        return *this;
    }
    request termination_grace(std::chrono::milliseconds duration) && { return std::move(termination_grace(duration)); }

    /// How long the run may wait to be admitted, in place of the runner's setting.
    request& queue_timeout(std::chrono::milliseconds duration) & {
        values_.queue_timeout = duration;
        return *this;
    }
    request queue_timeout(std::chrono::milliseconds duration) && { return std::move(queue_timeout(duration)); }

    /// Memory, with no swap beyond it. Scratch folders count towards it.
    request& memory(std::optional<std::uint64_t> bytes) & {
        values_.memory = bytes;
        return *this;
    }
    request memory(std::optional<std::uint64_t> bytes) && { return std::move(memory(bytes)); }

    request& cpus(std::optional<double> count) & {
        values_.cpus = count;
        return *this;
    }
    request cpus(std::optional<double> count) && { return std::move(cpus(count)); }

    /// Processes and threads. The guest is one of them.
    request& pids(std::optional<std::uint64_t> count) & {
        values_.pids = count;
        return *this;
    }
    request pids(std::optional<std::uint64_t> count) && { return std::move(pids(count)); }

    /// The largest file that the command may write.
    request& file_size(std::optional<std::uint64_t> bytes) & {
        values_.file_size = bytes;
        return *this;
    }
    request file_size(std::optional<std::uint64_t> bytes) && { return std::move(file_size(bytes)); }

    /// The size of each in-memory folder: /tmp, /dev/shm, the home, its .cache and a scratch workspace.
    request& scratch_size(std::uint64_t bytes) & {
        values_.scratch_size = bytes;
        return *this;
    }
    request scratch_size(std::uint64_t bytes) && { return std::move(scratch_size(bytes)); }

    /// Whether programs in the in-memory folders can be executed.
    request& scratch_executable(bool allowed) & {
        values_.scratch_executable = allowed;
        return *this;
    }
    request scratch_executable(bool allowed) && { return std::move(scratch_executable(allowed)); }

    /// How much of each stream the result keeps, and what happens beyond that.
    request& output_limit(std::size_t bytes, overflow action = overflow::keep_ends) & {
        values_.output_limit = bytes;
        values_.on_overflow = action;
        return *this;
    }
    request output_limit(std::size_t bytes, overflow action = overflow::keep_ends) && {
        return std::move(output_limit(bytes, action));
    }

    /// Lets the command call the HTTP API at `url`, through `COFFERDAM_API_URL` and with `COFFERDAM_API_TOKEN`.
    request& api_bridge(std::string url) & {
        values_.network.api_bridge = std::move(url);
        return *this;
    }
    request api_bridge(std::string url) && { return std::move(api_bridge(std::move(url))); }

    /// Adds to the methods that the bridge passes on. With none, it passes any.
    request& api_method(std::string method) & {
        values_.network.api_methods.push_back(std::move(method));
        return *this;
    }
    request api_method(std::string method) && { return std::move(api_method(std::move(method))); }

    /// Adds to the paths at or below which the bridge passes requests on. With none, it passes any.
    request& api_path(std::string prefix) & {
        values_.network.api_paths.push_back(std::move(prefix));
        return *this;
    }
    request api_path(std::string prefix) && { return std::move(api_path(std::move(prefix))); }

    /// The bridge sets this header, such as a credential, on each request. The command never sees it.
    request& api_header(std::string name, std::string value) & {
        values_.network.api_headers.insert_or_assign(std::move(name), std::move(value));
        return *this;
    }
    request api_header(std::string name, std::string value) && {
        return std::move(api_header(std::move(name), std::move(value)));
    }

    /// Lets the command reach HOST[:PORT] or *.DOMAIN[:PORT] through a proxy. With no port, 80 and 443.
    request& allow_host(std::string host) & {
        values_.network.allowed_hosts.push_back(std::move(host));
        return *this;
    }
    request allow_host(std::string host) && { return std::move(allow_host(std::move(host))); }

    /// Joins a Docker bridge network of your own. The command gets `COFFERDAM_API_TOKEN` too.
    request& network(std::string name) & {
        values_.network.name = std::move(name);
        return *this;
    }
    request network(std::string name) && { return std::move(network(std::move(name))); }

    /// Whom the token is for. See `<cofferdam/tokens.hpp>`.
    request& token_audience(std::string audience) & {
        values_.network.token_audience = std::move(audience);
        return *this;
    }
    request token_audience(std::string audience) && { return std::move(token_audience(std::move(audience))); }

    /// Adds a scope to the token.
    request& token_scope(std::string scope) & {
        values_.network.token_scopes.push_back(std::move(scope));
        return *this;
    }
    request token_scope(std::string scope) && { return std::move(token_scope(std::move(scope))); }

    /// Writes a file before the command, as `sandbox::async_write_file` does. If that fails, so does the run.
    request& file(std::string path, std::string bytes) & {
        values_.files.written.insert_or_assign(std::move(path), std::move(bytes));
        return *this;
    }
    request file(std::string path, std::string bytes) && { return std::move(file(std::move(path), std::move(bytes))); }

    /// Before that, copies as `sandbox::async_copy_in` does.
    request& copy_in(std::filesystem::path source, std::string folder) & {
        values_.files.copied_in.emplace_back(std::move(source), std::move(folder));
        return *this;
    }
    request copy_in(std::filesystem::path source, std::string folder) && {
        return std::move(copy_in(std::move(source), std::move(folder)));
    }

    /// Reads a file into `result::files` after the command, also after a timeout. If that fails, there is a warning.
    request& collect(std::string path) & {
        values_.files.collected.push_back(std::move(path));
        return *this;
    }
    request collect(std::string path) && { return std::move(collect(std::move(path))); }

    /// After that, copies as `sandbox::async_copy_out` does.
    request& copy_out(std::string source, std::filesystem::path folder) & {
        values_.files.copied_out.emplace_back(std::move(source), std::move(folder));
        return *this;
    }
    request copy_out(std::string source, std::filesystem::path folder) && {
        return std::move(copy_out(std::move(source), std::move(folder)));
    }

    /// In a sandbox: runs in the persistent shell of this name, which is started on first use.
    request& shell(std::string name) & {
        values_.shell = std::move(name);
        return *this;
    }
    request shell(std::string name) && { return std::move(shell(std::move(name))); }

    /// For `sandbox::async_spawn`: runs on a pseudo-terminal of this size.
    request& terminal(std::uint16_t rows, std::uint16_t columns) & {
        values_.terminal.emplace(rows, columns);
        return *this;
    }
    request terminal(std::uint16_t rows, std::uint16_t columns) && { return std::move(terminal(rows, columns)); }

private:
    friend struct detail::insider;

    settings values_;
};

} // namespace cofferdam
