#include "tool/tool_backend.hpp"

#include "base/text.hpp"
#include "base/with_error.hpp"
#include "connection/outcome.hpp"
#include "request/overlay.hpp"
#include "runner/file_access.hpp"
#include "tool/notes.hpp"

namespace cofferdam::tools {
namespace {

using namespace std::chrono_literals;
using cofferdam::detail::file_result;

/// How long a closed sandbox is remembered. A tenant who returns later is not told that it was closed.
constexpr auto closed_sandbox_retention = 24h;

/// The public file operations need a sandbox, and omit the run's result, which has the approval id and the sync report.
auto async_file_operation(runner& command_runner, sandbox* within, request req, file_operation file_op) {
    const auto start = [&command_runner, within](auto done, request moved_request, file_operation moved_op) {
        cofferdam::detail::run_file_operation(command_runner, within, std::move(moved_request), std::move(moved_op),
                                              std::move(done));
    };
    auto token = with_error;
    return asio::async_initiate<decltype(token), void(error_code, file_result)>(start, token, std::move(req),
                                                                                std::move(file_op));
}

} // namespace

tool_backend::tool_backend(runner& command_runner, request given_defaults, const options& tool_options)
    : defaults(std::move(given_defaults)), config(tool_options), runner_(command_runner) {
    if (config.budget < 512 || config.budget > (1UL << 30U)) {
        throw std::invalid_argument{"the budget for a tool's output must be from 512 bytes to 1 GiB"};
    }
}

const cofferdam::options& tool_backend::runner_options() const {
    return cofferdam::detail::options_of(runner_);
}

bool tool_backend::isolates() const {
    return cofferdam::detail::isolates(runner_);
}

bool tool_backend::keeps_files() const {
    return config.persistent_shell || ((template_request.workspace || template_request.stored) &&
                                       template_request.workspace_access == access::read_write);
}

boost::json::object tool_backend::input_schema(boost::json::object properties, boost::json::array required) const {
    if (config.persistent_shell) {
        properties["shell_id"] = schema_property(
            "string",
            "The shellId of an earlier answer, or 'new' for a shell of your own. Other conversations may share "
            "the default shell. Calls for one shell run in order.");
    }
    return {{"type", "object"},
            {"properties", std::move(properties)},
            {"required", std::move(required)},
            {"additionalProperties", false}};
}

argument_reader tool_backend::read(const boost::json::object& arguments, std::vector<std::string_view> names) const {
    if (config.persistent_shell) {
        names.emplace_back("shell_id");
    }
    return {arguments, names};
}

request tool_backend::request_for(std::string tool_name, context call, const argument_reader& arguments) const {
    request own;
    own.tool(std::move(tool_name)).tenant(call.tenant.empty() ? template_request.tenant : call.tenant);
    own.workspace_name(call.workspace_name.empty() ? template_request.workspace_name : call.workspace_name);
    own.intent(std::move(call.intent)).workflow_state(std::move(call.workflow_state));
    own.approval_token(call.approval_token.empty() ? template_request.approval_token : call.approval_token);
    if (!has_sandbox(own.values().tenant)) {
        return overlay(defaults, std::move(own));
    }
    // File operations queue for the shell too, because a model that sends several calls at once means them in order.
    const auto shell = arguments.optional_text("shell_id");
    if (shell == "new") {
        return std::move(own).shell(new_shell_prefix + random_name(8));
    }
    return std::move(own).shell(shell.empty() ? "main" : shell);
}

bool tool_backend::has_sandbox(const std::string& tenant) const {
    return config.persistent_shell && (!tenant.empty() || config.single_user || template_request.workspace);
}

sandbox tool_backend::make_sandbox(const sandbox_key& key) const {
    return runner_.make_sandbox(request{defaults}.tenant(key.first).workspace_name(key.second), config.sandbox);
}

std::shared_ptr<sandbox> tool_backend::sandbox_of(const sandbox_key& key) {
    const std::lock_guard lock{mutex_};
    const auto now = clock::now();
    if (now >= next_sweep_) {
        next_sweep_ = now + 1h;
        std::erase_if(sandboxes_, [&](const auto& entry) {
            const auto idle = std::chrono::floor<std::chrono::milliseconds>(now - entry.second.last_used);
            return idle - closed_sandbox_retention > config.sandbox.idle_timeout;
        });
    }
    auto& [own_sandbox, last_used] = sandboxes_[key];
    if (!own_sandbox) {
        own_sandbox = std::make_shared<sandbox>(make_sandbox(key));
    }
    last_used = now;
    return own_sandbox;
}

awaitable<void> tool_backend::run_in_own_sandbox(sandbox_key key, request req, outcome& done) const {
    auto box = make_sandbox(key);
    std::tie(done.error, done.run) = co_await box.async_run(std::move(req), with_error);
    // An earlier cancellation does not reach this wait.
    auto [error, report] = co_await box.async_close(with_error);
    if (error && !done.error) {
        done.error = error;
        done.run.error = report.error;
    }
    if (template_request.stored) {
        done.run.sync = std::move(report);
    }
}

void tool_backend::forget(const sandbox_key& key, const std::shared_ptr<sandbox>& ended) {
    const std::lock_guard lock{mutex_};
    if (const auto found = sandboxes_.find(key); found != sandboxes_.end() && found->second.handle == ended) {
        sandboxes_.erase(found);
    }
}

awaitable<tool_backend::outcome> tool_backend::perform(request req, std::optional<file_operation> file_op) {
    co_await asio::this_coro::throw_if_cancelled(false);
    const sandbox_key key{req.values().tenant, req.values().workspace_name};
    const auto own_sandbox = has_sandbox(key.first) ? sandbox_of(key) : nullptr;
    const bool may_change_files = !file_op || file_op->action != file_operation::verb::read;
    outcome done;
    if (file_op) {
        auto pending = async_file_operation(runner_, own_sandbox.get(), std::move(req), *std::move(file_op));
        auto [error, finished] = co_await std::move(pending);
        done.error = error;
        done.run = std::move(finished.run);
        done.report = std::move(finished.report);
    } else if (own_sandbox) {
        std::tie(done.error, done.run) = co_await own_sandbox->async_run(std::move(req), with_error);
    } else if (!req.values().interpreter.empty()) {
        co_await run_in_own_sandbox(key, std::move(req), done);
    } else {
        std::tie(done.error, done.run) = co_await runner_.async_run(std::move(req), with_error);
    }

    if (config.persistent_shell && !own_sandbox) {
        add_warning(done.run, warning_code::shell_ended,
                    "the call has no tenant, so it ran in a container of its own, and nothing of it is kept");
    }
    if (done.error == errc::sandbox_lost || done.error == errc::sandbox_closed) {
        forget(key, own_sandbox);
        done.run.error += ". The next call gets a new sandbox";
    } else if (own_sandbox && template_request.stored && may_change_files && done.run.sandboxed) {
        auto [error, report] = co_await own_sandbox->async_sync(with_error);
        if (error == errc::sync_failed && !done.error) {
            done.error = error;
            done.run.error = report.error;
        }
        done.run.sync = std::move(report);
    }
    co_return done;
}

tool bash_execute(runner& command_runner, request template_request, const options& config) {
    return make_bash_execute(std::make_shared<tool_backend>(command_runner, std::move(template_request), config));
}

tool python_execute(runner& command_runner, request template_request, const options& config) {
    return make_python_execute(std::make_shared<tool_backend>(command_runner, std::move(template_request), config));
}

std::vector<tool> standard(runner& command_runner, request template_request, const options& config) {
    const auto backend = std::make_shared<tool_backend>(command_runner, std::move(template_request), config);
    auto all = make_file_tools(backend);
    all.insert(all.begin(), make_bash_execute(backend));
    if (config.python && backend->isolates()) {
        all.push_back(make_python_execute(backend));
    }
    return all;
}

} // namespace cofferdam::tools
