#include "tool/command_calls.hpp"

#include "base/encoding.hpp"
#include "base/text.hpp"
#include "tool/excerpt.hpp"
#include "tool/notes.hpp"

#include <cmath>

namespace cofferdam::tools {
namespace {

namespace json = boost::json;
using std::chrono::milliseconds;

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

} // namespace

timeout_range::timeout_range(const tool_backend& backend)
    : standard(backend.template_request.timeout), least(std::min(standard, milliseconds{1000})),
      most(backend.config.max_timeout.value_or(
          std::max(standard, std::min(milliseconds{120'000}, backend.runner_options().max_timeout)))),
      offered(std::min(most, std::max(standard, backend.config.offered_timeout.value_or(most)))) {
    if (standard > most) {
        throw std::invalid_argument{"the timeout of " + to_text(standard) + " is above the tool's longest, " +
                                    to_text(most)};
    }
}

milliseconds timeout_range::choose(std::optional<double> requested) const {
    if (requested.value_or(0) >= static_cast<double>(most.count())) {
        return most;
    }
    return requested ? std::max(least, milliseconds{std::llround(std::max(*requested, 0.0))}) : standard;
}

json::object timeout_range::schema(std::string_view effect) const {
    auto property =
        schema_property("integer", "Milliseconds until " + std::string{effect} + ", from " +
                                       std::to_string(least.count()) + " to " + std::to_string(offered.count()) + '.');
    property["default"] = standard.count();
    return property;
}

answer answer_for_run(const tool_backend& backend, result outcome, const request::settings& asked, std::size_t budget,
                      const json::object& own_fields) {
    const auto [out, err] = excerpt(outcome.out, outcome.err, budget);
    json::object fields{{"stdout", out}, {"stderr", err}};
    fields.insert(own_fields.begin(), own_fields.end());
    fields["exitCode"] = outcome.exit_code ? json::value(*outcome.exit_code) : json::value();
    if (!asked.shell.empty()) {
        fields["shellId"] = asked.shell;
    }
    if (outcome.limit_hit == limit_kind::wall_time) {
        fields["hint"] = hint_for_timeout(backend, asked.timeout);
    }
    add_notes(fields, outcome);

    auto described = answer::of(std::move(fields));
    if (const auto error = call_error(outcome, asked.timeout); !error.empty()) {
        described.is_error = true;
        described.text.insert(0, error + '\n');
        described.structured->emplace("error", error);
    }
    described.run = std::move(outcome);
    return described;
}

json::object run_answer_schema(const json::object& own_properties) {
    json::object properties{{"stdout", schema_property("string", "The standard output.")},
                            {"stderr", schema_property("string", "The standard error, or why the call was refused.")},
                            {"exitCode", schema_property(json::array{"integer", "null"}, "Null if there is none.")},
                            {"shellId", schema_property("string", "The shell_id that gives this shell again.")},
                            {"error", schema_property("string", "Why the call itself has failed.")}};
    properties.insert(own_properties.begin(), own_properties.end());
    auto schema = answer_schema(std::move(properties));
    schema["required"] = json::array{"stdout", "stderr", "exitCode"};
    return schema;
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

std::string describe_lasting_files(const request::settings& template_request) {
    if (!template_request.workspace && !template_request.stored) {
        return "No file lasts from one call to the next.";
    }
    return (template_request.workspace_access == access::read_only
                ? "The read-only workspace is at "
                : "Files last between calls only in the workspace, ") +
           template_request.workspace_mount + '.';
}

json::object run_annotations(const tool_backend& backend, std::string_view title) {
    const bool may_leave_sandbox = backend.runner_options().allow_unsandboxed || backend.template_request.network.any();
    const bool has_effects = may_leave_sandbox || backend.keeps_files();
    return {{"title", title},
            {"readOnlyHint", !has_effects},
            {"destructiveHint", has_effects},
            {"idempotentHint", false},
            {"openWorldHint", may_leave_sandbox}};
}

} // namespace cofferdam::tools
