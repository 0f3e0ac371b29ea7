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

constexpr const char* tool_name = "bash_execute";

milliseconds clamp_timeout(double wanted) {
    return milliseconds{std::llround(std::clamp(wanted, 1'000.0, 120'000.0))};
}

std::string as_utf8(const std::string& text) {
    return repair_utf8(text).value_or(text);
}

/// Empty unless the call itself went wrong. A command that fails, or is refused, is a result.
std::string trouble_with(const result& outcome, milliseconds timeout) {
    std::string text;
    if (outcome.status == status::timed_out) {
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

answer describe(result outcome, milliseconds timeout, std::size_t budget) {
    const auto [out, err] = excerpt(outcome.out, outcome.err, budget);
    json::object fields{{"stdout", out}, {"stderr", err}};
    fields["exitCode"] = outcome.exit_code ? json::value(*outcome.exit_code) : json::value();
    add_notes(fields, outcome);

    auto described = answer::of(std::move(fields));
    if (const auto trouble = trouble_with(outcome, timeout); !trouble.empty()) {
        described.is_error = true;
        described.text.insert(0, trouble + '\n');
        described.structured->emplace("error", trouble);
    }
    described.run = std::move(outcome);
    return described;
}

awaitable<answer> execute(std::shared_ptr<tool_backend> where, request::settings asked) {
    const auto timeout = asked.timeout;
    auto done = co_await where->perform(std::move(asked), tool_backend::work::command);
    co_return describe(std::move(done.run), timeout, where->chosen.budget);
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

std::string description_for(const tool_backend& where) {
    const auto& model = where.model;
    std::string text = "Runs a bash command ";
    text += where.limits().engine == engine_kind::host ? "on the user's own machine, with no sandbox"
                                                       : "in a Linux sandbox";
    text += ", and returns its stdout, stderr and exitCode. Long output is cut in the middle. ";
    text += where.limits().engine == engine_kind::host ? "" : describe_network(model.network);
    if (where.chosen.persistent_shell) {
        return text + "The shell keeps its directory, variables, files and background processes from call to call.";
    }
    text += "Each call has a new shell, and its processes end with it. ";
    if (!model.workspace && !model.stored) {
        return text + "No file lasts from one call to the next.";
    }
    return text +
           (model.workspace_access == access::read_only ? "The read-only workspace is at "
                                                        : "Files last between calls only in the workspace, ") +
           model.workspace_mount + '.';
}

json::object schema_for(milliseconds timeout) {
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

tool make_bash_execute(std::shared_ptr<tool_backend> where) {
    const auto usual = clamp_timeout(static_cast<double>(where->model.timeout.count()));
    auto description = description_for(*where);
    auto call = [where = std::move(where), usual](const json::object& arguments, context known) {
        const argument_reader given{arguments, {"command", "timeout_ms"}};
        auto asked = where->begin_request(tool_name, std::move(known));
        asked.script = given.text("command");
        if (asked.script->find_first_not_of(" \t\r\n") == std::string::npos) {
            throw std::invalid_argument{"The property 'command' is empty. Give a bash command, such as 'ls'."};
        }
        const auto timeout = given.number("timeout_ms");
        asked.timeout = timeout ? clamp_timeout(*timeout) : usual;
        asked.timeout_given = true;
        return execute(where, std::move(asked));
    };
    return {tool_name, std::move(description), schema_for(usual), std::move(call)};
}

} // namespace cofferdam::tools
