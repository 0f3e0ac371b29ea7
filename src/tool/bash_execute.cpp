#include "support/asio.hpp"
#include "support/encoding.hpp"
#include "tool/arguments.hpp"
#include "tool/excerpt.hpp"

#include <boost/asio/as_tuple.hpp>
#include <boost/asio/use_awaitable.hpp>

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
    if (outcome.status == status::blocked || outcome.status == status::approval_required) {
        fields["refused"] = to_string(outcome.status);
    }
    if (!outcome.approval_id.empty()) {
        fields["approvalId"] = outcome.approval_id;
    }
    auto warning = outcome.warning;
    if (outcome.oom_killed) {
        fields["outOfMemory"] = true;
        warning += warning.empty() ? "" : "\n";
        warning += outcome.status == status::out_of_memory ? "The command" : "A process of the command";
        warning += " ran out of memory, and was killed.";
    }
    if (outcome.warning.find(unsandboxed_warning) != std::string::npos) {
        fields["unsandboxed"] = true;
    }
    if (!warning.empty()) {
        fields["warning"] = as_utf8(warning);
    }

    auto described = answer::of(std::move(fields));
    if (const auto trouble = trouble_with(outcome, timeout); !trouble.empty()) {
        described.is_error = true;
        described.text.insert(0, trouble + '\n');
        described.structured->emplace("error", trouble);
    }
    described.run = std::move(outcome);
    return described;
}

awaitable<answer> execute(runner& through, request::settings asked, std::size_t budget) {
    const auto timeout = asked.timeout;
    request one{std::move(asked)};
    auto [error, outcome] = co_await through.async_run(std::move(one), asio::as_tuple(asio::use_awaitable));
    co_return describe(std::move(outcome), timeout, budget);
}

std::string description_for(const request::settings& model) {
    std::string text = "Runs a bash command in a Linux sandbox with no network, and returns its stdout, stderr and "
                       "exitCode. Long output is cut in the middle. Each call has a new shell, and its processes end "
                       "with it. ";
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

tool bash_execute(runner& through, request model, std::size_t budget) {
    if (budget < 512 || budget > (1UL << 30U)) {
        throw std::invalid_argument{"the budget for a tool's output must be from 512 bytes to 1 GiB"};
    }
    auto base = std::move(model).values();
    base.argv.clear();
    base.timeout = clamp_timeout(static_cast<double>(base.timeout.count()));

    auto call = [&through, base, budget](const json::object& arguments, context known) {
        const argument_reader given{arguments, {"command", "timeout_ms"}};
        auto asked = in_context(base, tool_name, std::move(known));
        asked.script = given.text("command");
        if (asked.script->find_first_not_of(" \t\r\n") == std::string::npos) {
            throw std::invalid_argument{"The property 'command' is empty. Give a bash command, such as 'ls'."};
        }
        if (const auto timeout = given.number("timeout_ms")) {
            asked.timeout = clamp_timeout(*timeout);
        }
        return execute(through, std::move(asked), budget);
    };
    return {tool_name, description_for(base), schema_for(base.timeout), std::move(call)};
}

} // namespace cofferdam::tools
