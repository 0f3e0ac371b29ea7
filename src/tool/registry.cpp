#include "base/bounded_json.hpp"
#include "base/encoding.hpp"
#include "base/json.hpp"
#include "base/operation.hpp"
#include "base/text.hpp"

#include <cofferdam/tools.hpp>

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/strand.hpp>
#include <boost/json/serialize.hpp>

#include <algorithm>
#include <ranges>

namespace cofferdam::tools {

namespace json = boost::json;

/// The state that the copies of a registry share.
struct detail::tool_list {
    executor io;
    std::vector<std::shared_ptr<const tool>> tools;

    [[nodiscard]] std::shared_ptr<const tool> find(std::string_view name) const {
        const auto found = std::ranges::find(tools, name, &tool::name);
        return found != tools.end() ? *found : nullptr;
    }

    [[nodiscard]] std::vector<std::shared_ptr<const tool>> listed() const {
        auto found = tools;
        std::erase_if(found, [](const auto& entry) { return !entry->listed; });
        return found;
    }

    [[nodiscard]] std::string names() const {
        const auto offered = listed();
        return join(std::views::transform(offered, &tool::name));
    }
};

namespace {

json::object as_arguments(json::value arguments) {
    if (arguments.is_string()) {
        const std::string_view text = arguments.get_string();
        try {
            // Models send an empty text for a tool that needs no arguments.
            auto parsed = parse_bounded_json(text.empty() ? "{}" : text, 32);
            if (!parsed.ambiguity.empty()) {
                throw std::invalid_argument{parsed.ambiguity};
            }
            arguments = std::move(parsed.value);
        } catch (const std::invalid_argument& thrown) {
            throw std::invalid_argument{std::string{"The arguments must be one JSON object; "} + thrown.what() + '.'};
        }
    }
    if (!arguments.is_object()) {
        throw std::invalid_argument{"The arguments must be a JSON object."};
    }
    return std::move(arguments.get_object());
}

awaitable<answer> invoke_tool(std::shared_ptr<const tool> callee, json::value arguments, context call) {
    try {
        auto properties = as_arguments(std::move(arguments));
        co_return co_await callee->call(std::move(properties), std::move(call));
    } catch (const std::invalid_argument& thrown) {
        co_return answer::error(thrown.what());
    } catch (const std::exception& thrown) {
        co_return answer::error("The tool failed: " + one_line(thrown.what()));
    } catch (...) {
        co_return answer::error("The tool failed.");
    }
}

/// Runs the tool as a coroutine of its own, because a tool receives Asio's cancellation and the library's code does
/// not.
awaitable<error_code> run_tool_call(operation& op, answer& response, std::shared_ptr<const tool> callee,
                                    json::value arguments, context call) {
    asio::cancellation_signal signal;
    bool finished = false;
    asio::co_spawn(op.strand(), invoke_tool(std::move(callee), std::move(arguments), std::move(call)),
                   asio::bind_cancellation_slot(signal.slot(), [&](const std::exception_ptr& thrown, answer returned) {
                       response = thrown ? answer::error("The tool failed.") : std::move(returned);
                       finished = true;
                       op.changes().notify();
                   }));
    co_await wait_until(op.changes(), [&] { return finished || op.interrupted(); });
    const bool interrupted = !finished;
    if (interrupted) {
        signal.emit(asio::cancellation_type::terminal);
        co_await wait_until(op.changes(), [&] { return finished; });
    }
    if (auto repaired = repair_utf8(response.text)) {
        response.text = *std::move(repaired);
    }
    co_return interrupted&& response.is_error ? asio::error::operation_aborted : error_code{};
}

awaitable<error_code> reject_tool_call(operation& /*op*/, answer& response, std::string message) {
    response = answer::error(as_utf8(std::move(message)));
    co_return error_code{};
}

json::object definition_of(const tool& entry, format api) {
    json::object definition{{"name", entry.name}, {"description", entry.description}};
    if (api == format::anthropic || api == format::mcp) {
        definition[api == format::mcp ? "inputSchema" : "input_schema"] = entry.input_schema;
        if (api == format::mcp && !entry.output_schema.empty()) {
            definition["outputSchema"] = entry.output_schema;
        }
        if (api == format::mcp && !entry.annotations.empty()) {
            definition["annotations"] = entry.annotations;
        }
        return definition;
    }
    definition["parameters"] = entry.input_schema;
    // Strict mode would need every property to be required.
    definition["strict"] = false;
    if (api == format::openai_chat) {
        return {{"type", "function"}, {"function", std::move(definition)}};
    }
    definition["type"] = "function";
    return definition;
}

} // namespace

void detail::call_tool(const std::shared_ptr<tool_list>& state, std::string name, json::value arguments, context call,
                       cofferdam::detail::handler<answer> done) {
    const operation_context site{state->io, asio::make_strand(state->io)};
    if (auto callee = state->find(name)) {
        start_operation(site, std::move(done), run_tool_call, std::move(callee), std::move(arguments), std::move(call));
    } else {
        name.resize(std::min<std::size_t>(name.size(), 100));
        start_operation(site, std::move(done), reject_tool_call,
                        "There is no tool " + quote(name) + ". The tools are: " + state->names() + '.');
    }
}

answer answer::of(json::object structured) {
    answer response;
    response.text = json::serialize(structured);
    response.structured = std::move(structured);
    return response;
}

answer answer::error(std::string text) {
    answer response;
    response.text = std::move(text);
    response.is_error = true;
    return response;
}

registry::registry(executor_type io) : state_(std::make_shared<detail::tool_list>()) {
    state_->io = std::move(io);
}

registry::executor_type registry::get_executor() const noexcept {
    return state_->io;
}

void registry::add(tool new_tool) {
    const auto require = [&](bool holds, const char* rule) {
        if (!holds) {
            throw std::invalid_argument{"the tool " + quote(new_tool.name) + ' ' + rule};
        }
    };
    constexpr std::string_view allowed = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-";
    require(!new_tool.name.empty() && new_tool.name.size() <= 64 &&
                new_tool.name.find_first_not_of(allowed) == std::string::npos,
            "needs a name of 1 to 64 letters, digits, '_' and '-'");
    require(!has(new_tool.name), "is in the registry already");
    require(member(new_tool.input_schema, "type") == "object", R"(needs a schema with "type": "object")");
    require(new_tool.call != nullptr, "has no function");
    state_->tools.push_back(std::make_shared<const tool>(std::move(new_tool)));
}

void registry::add(std::vector<tool> new_tools) {
    for (auto& entry : new_tools) {
        add(std::move(entry));
    }
}

bool registry::has(std::string_view name) const {
    return state_->find(name) != nullptr;
}

json::array registry::definitions(format api) const {
    json::array all;
    for (const auto& entry : state_->listed()) {
        all.emplace_back(definition_of(*entry, api));
    }
    return all;
}

} // namespace cofferdam::tools
