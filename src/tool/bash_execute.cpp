#include "base/encoding.hpp"
#include "base/text.hpp"
#include "tool/arguments.hpp"
#include "tool/excerpt.hpp"
#include "tool/tool_backend.hpp"

#include <cmath>

namespace cofferdam::tools {
namespace {

namespace json = boost::json;
using std::chrono::milliseconds;

constexpr const char* bash_tool_name = "bash_execute";

milliseconds clamp_timeout(double requested) {
    return milliseconds{std::llround(std::clamp(requested, 1'000.0, 120'000.0))};
}

std::string as_utf8(const std::string& text) {
    return repair_utf8(text).value_or(text);
}

/// Describes why the call itself failed, or returns an empty string. A command that fails or is refused is not that.
std::string call_error(const result& outcome, milliseconds timeout) {
    std::string text;
    if (outcome.status == status::timed_out && outcome.limit_hit == limit_kind::cpu_time) {
        text = "Execution was stopped at its limit of CPU time.";
    } else if (outcome.limit_hit == limit_kind::deadline) {
        text = "Execution was stopped at its deadline.";
    } else if (outcome.status == status::timed_out) {
        text = "Execution timed out after " + std::to_string(timeout.count()) + "ms.";
    } else if (outcome.status == status::cancelled) {
        text = "Execution was cancelled.";
    }
    if (!outcome.error.empty()) {
        text += text.empty() ? "" : " ";
        text += outcome.exit_code ? "The command ran, but " : "Execution failed: ";
        text += as_utf8(outcome.error);
    }
    return text;
}

answer answer_for_run(result outcome, milliseconds timeout, std::size_t budget) {
    const auto [out, err] = excerpt(outcome.out, outcome.err, budget);
    json::object fields{{"stdout", out}, {"stderr", err}};
    fields["exitCode"] = outcome.exit_code ? json::value(*outcome.exit_code) : json::value();
    add_notes(fields, outcome);

    auto described = answer::of(std::move(fields));
    if (const auto error = call_error(outcome, timeout); !error.empty()) {
        described.is_error = true;
        described.text.insert(0, error + '\n');
        described.structured->emplace("error", error);
    }
    described.run = std::move(outcome);
    return described;
}

awaitable<answer> execute_command(std::shared_ptr<tool_backend> backend, request::settings settings) {
    const auto timeout = settings.timeout;
    auto done = co_await backend->perform(std::move(settings), std::nullopt);
    co_return answer_for_run(std::move(done.run), timeout, backend->config.budget);
}

std::string describe_network(const request::networking& network) {
    std::string text = network.any() ? "" : "It has no network. ";
    if (network.api_bridge) {
        text += "The application's API is at $COFFERDAM_API_URL, with the header 'Authorization: Bearer "
                "$COFFERDAM_API_TOKEN'. ";
    }
    if (!network.allowed_hosts.empty()) {
        text += "Through the proxy variables it can reach " + join(network.allowed_hosts) + ". ";
    }
    return text;
}

std::string bash_description(const tool_backend& backend) {
    const auto& template_request = backend.template_request;
    std::string text = "Runs a bash command ";
    text += backend.runner_options().engine == engine_kind::host ? "on the user's own machine, with no sandbox"
                                                                 : "in a Linux sandbox";
    text += ", and returns its stdout, stderr and exitCode. Long output is cut in the middle. ";
    text += backend.runner_options().engine == engine_kind::host ? "" : describe_network(template_request.network);
    if (backend.config.persistent_shell) {
        return text + "The shell keeps its directory, variables, files and background processes from call to call.";
    }
    text += "Each call has a new shell, and its processes end with it. ";
    if (!template_request.workspace && !template_request.stored) {
        return text + "No file lasts from one call to the next.";
    }
    return text +
           (template_request.workspace_access == access::read_only
                ? "The read-only workspace is at "
                : "Files last between calls only in the workspace, ") +
           template_request.workspace_mount + '.';
}

json::object bash_schema(milliseconds timeout) {
    const json::object command{{"type", "string"}, {"description", "The command, or a script of several lines."}};
    const json::object timeout_ms{{"type", "integer"},
                                  {"description", "Milliseconds until the command is killed, from 1000 to 120000."},
                                  {"default", timeout.count()}};
    return {{"type", "object"},
            {"properties", {{"command", command}, {"timeout_ms", timeout_ms}}},
            {"required", json::array{"command"}},
            {"additionalProperties", false}};
}

} // namespace

tool make_bash_execute(std::shared_ptr<tool_backend> backend) {
    const auto default_timeout = clamp_timeout(static_cast<double>(backend->template_request.timeout.count()));
    auto description = bash_description(*backend);
    auto implementation = [backend = std::move(backend), default_timeout](const json::object& properties,
                                                                          context call) {
        const argument_reader arguments{properties, {"command", "timeout_ms"}};
        auto settings = backend->settings_for(bash_tool_name, std::move(call));
        settings.script = arguments.text("command");
        if (settings.script->find_first_not_of(" \t\r\n") == std::string::npos) {
            throw std::invalid_argument{"The property 'command' is empty. Give a bash command, such as 'ls'."};
        }
        const auto timeout = arguments.number("timeout_ms");
        settings.timeout = timeout ? clamp_timeout(*timeout) : default_timeout;
        settings.timeout_given = true;
        return execute_command(backend, std::move(settings));
    };
    return {bash_tool_name, std::move(description), bash_schema(default_timeout), std::move(implementation)};
}

} // namespace cofferdam::tools
