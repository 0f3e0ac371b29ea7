#include "base/encoding.hpp"
#include "base/text.hpp"
#include "tool/arguments.hpp"
#include "tool/excerpt.hpp"
#include "tool/notes.hpp"
#include "tool/tool_backend.hpp"

#include <cmath>

namespace cofferdam::tools {
namespace {

namespace json = boost::json;
using std::chrono::milliseconds;

constexpr const char* bash_tool_name = "bash_execute";

/// The timeouts that a call may have.
struct timeout_range {
    explicit timeout_range(const tool_backend& backend)
        : standard(backend.template_request.timeout), least(std::min(standard, milliseconds{1000})),
          most(backend.config.max_timeout.value_or(
              std::max(standard, std::min(milliseconds{120'000}, backend.runner_options().max_timeout)))),
          offered(std::min(most, std::max(standard, backend.config.offered_timeout.value_or(most)))) {
        if (standard > most) {
            throw std::invalid_argument{"the timeout of " + to_text(standard) + " is above the tool's longest, " +
                                        to_text(most)};
        }
    }

    [[nodiscard]] milliseconds choose(std::optional<double> requested) const {
        if (requested.value_or(0) >= static_cast<double>(most.count())) {
            return most;
        }
        return requested ? std::max(least, milliseconds{std::llround(std::max(*requested, 0.0))}) : standard;
    }

    milliseconds standard;
    milliseconds least;
    milliseconds most;
    milliseconds offered;
};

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

std::string hint_for_timeout(const tool_backend& backend, milliseconds timeout) {
    const auto offered = timeout_range{backend}.offered;
    if (timeout < offered) {
        return "If the command needs longer, give a timeout_ms of up to " + std::to_string(offered.count()) + '.';
    }
    return backend.config.persistent_shell
               ? "Start long work in the background with its output in a file, and read that in later calls."
               : "Divide long work into shorter commands.";
}

answer answer_for_run(const tool_backend& backend, result outcome, milliseconds timeout, const std::string& shell) {
    const auto [out, err] = excerpt(outcome.out, outcome.err, backend.config.budget);
    json::object fields{{"stdout", out}, {"stderr", err}};
    fields["exitCode"] = outcome.exit_code ? json::value(*outcome.exit_code) : json::value();
    if (!shell.empty()) {
        fields["shellId"] = shell;
    }
    if (outcome.limit_hit == limit_kind::wall_time) {
        fields["hint"] = hint_for_timeout(backend, timeout);
    }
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

awaitable<answer> execute_command(std::shared_ptr<tool_backend> backend, request req) {
    const auto timeout = req.values().timeout;
    const auto shell = req.values().shell;
    auto done = co_await backend->perform(std::move(req), std::nullopt);
    co_return answer_for_run(*backend, std::move(done.run), timeout, shell);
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
    text += backend.isolates() ? "in a Linux sandbox" : "on the user's own machine, with no sandbox";
    text += ", and returns its stdout, stderr and exitCode. Long output is cut in the middle. ";
    text += backend.isolates() ? describe_network(template_request.network) : "";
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

json::object bash_schema(const tool_backend& backend, const timeout_range& timeouts) {
    auto timeout_ms = schema_property("integer", "Milliseconds until the command is killed, from " +
                                                     std::to_string(timeouts.least.count()) + " to " +
                                                     std::to_string(timeouts.offered.count()) + '.');
    timeout_ms["default"] = timeouts.standard.count();
    return backend.input_schema({{"command", schema_property("string", "The command, or a script of several lines.")},
                                 {"timeout_ms", timeout_ms}},
                                {"command"});
}

json::object bash_answer_schema() {
    auto schema =
        answer_schema({{"stdout", schema_property("string", "The standard output.")},
                       {"stderr", schema_property("string", "The standard error, or why the call was refused.")},
                       {"exitCode", schema_property(json::array{"integer", "null"}, "Null if there is none.")},
                       {"shellId", schema_property("string", "The shell_id that gives this shell again.")},
                       {"error", schema_property("string", "Why the call itself has failed.")}});
    schema["required"] = json::array{"stdout", "stderr", "exitCode"};
    return schema;
}

json::object bash_annotations(const tool_backend& backend) {
    const bool may_leave_sandbox = backend.runner_options().allow_unsandboxed || backend.template_request.network.any();
    const bool has_effects = may_leave_sandbox || backend.keeps_files();
    return {{"title", "Run a command"},
            {"readOnlyHint", !has_effects},
            {"destructiveHint", has_effects},
            {"idempotentHint", false},
            {"openWorldHint", may_leave_sandbox}};
}

} // namespace

tool make_bash_execute(const std::shared_ptr<tool_backend>& backend) {
    const timeout_range timeouts{*backend};
    auto implementation = [backend, timeouts](const json::object& properties, context call) {
        const auto arguments = backend->read(properties, {"command", "timeout_ms"});
        auto req =
            backend->request_for(bash_tool_name, std::move(call), arguments).with_script(arguments.text("command"));
        if (req.values().script->find_first_not_of(" \t\r\n") == std::string::npos) {
            throw std::invalid_argument{"The property 'command' is empty. Give a bash command, such as 'ls'."};
        }
        return execute_command(backend, std::move(req).timeout(timeouts.choose(arguments.number("timeout_ms"))));
    };
    tool made{bash_tool_name, bash_description(*backend), bash_schema(*backend, timeouts), std::move(implementation)};
    made.output_schema = bash_answer_schema();
    made.annotations = bash_annotations(*backend);
    return made;
}

} // namespace cofferdam::tools
