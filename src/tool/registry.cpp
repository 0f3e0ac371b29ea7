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

struct detail::tool_list {
    executor io;
    std::vector<std::shared_ptr<const tool>> tools;

    [[nodiscard]] std::shared_ptr<const tool> find(std::string_view name) const {
        const auto found = std::ranges::find(tools, name, &tool::name);
        return found != tools.end() ? *found : nullptr;
    }

    [[nodiscard]] std::string names() const { return join(std::views::transform(tools, &tool::name)); }
};

namespace {

json::object as_arguments(json::value given) {
    if (given.is_string()) {
        const std::string_view text = given.get_string();
        try {
            // Models give no text at all for a tool that needs no arguments.
            given = parse_bounded_json(text.empty() ? "{}" : text, 32).value;
        } catch (const std::invalid_argument& thrown) {
            throw std::invalid_argument{std::string{"The arguments must be one JSON object; "} + thrown.what() + '.'};
        }
    }
    if (!given.is_object()) {
        throw std::invalid_argument{"The arguments must be a JSON object."};
    }
    return std::move(given.get_object());
}

awaitable<answer> perform(std::shared_ptr<const tool> chosen, json::value arguments, context call) {
    try {
        auto properties = as_arguments(std::move(arguments));
        co_return co_await chosen->call(std::move(properties), std::move(call));
    } catch (const std::invalid_argument& thrown) {
        co_return answer::error(thrown.what());
    } catch (const std::exception& thrown) {
        co_return answer::error("The tool failed: " + one_line(thrown.what()));
    } catch (...) {
        co_return answer::error("The tool failed.");
    }
}

awaitable<void> call_task(shared_operation op, reply<answer> done, std::shared_ptr<const tool> chosen,
                          json::value arguments, context call) {
    asio::cancellation_signal signal;
    std::optional<answer> got;
    asio::co_spawn(op->strand(), perform(std::move(chosen), std::move(arguments), std::move(call)),
                   asio::bind_cancellation_slot(signal.slot(), [&](const std::exception_ptr&, answer given) {
                       got = std::move(given);
                       op->wake()->notify();
                   }));
    bool told = false;
    while (!got) {
        if (op->interrupted() && !std::exchange(told, true)) {
            signal.emit(asio::cancellation_type::terminal);
        } else {
            co_await op->wake()->wait();
        }
    }
    if (auto repaired = repair_utf8(got->text)) {
        got->text = *std::move(repaired);
    }
    done(told && got->is_error ? asio::error::operation_aborted : error_code{}, *std::move(got));
}

awaitable<void> refusal_task(shared_operation /*op*/, reply<answer> done, std::string text) {
    done({}, answer::error(repair_utf8(text).value_or(text)));
    co_return;
}

json::object define(const tool& one, format form) {
    json::object named{{"name", one.name}, {"description", one.description}};
    if (form == format::anthropic || form == format::mcp) {
        named[form == format::mcp ? "inputSchema" : "input_schema"] = one.input_schema;
        return named;
    }
    named["parameters"] = one.input_schema;
    // Strict mode would need every property to be required.
    named["strict"] = false;
    if (form == format::openai_chat) {
        return {{"type", "function"}, {"function", std::move(named)}};
    }
    named["type"] = "function";
    return named;
}

} // namespace

void detail::call_tool(const std::shared_ptr<tool_list>& state, std::string name, json::value arguments, context call,
                       cofferdam::detail::handler<answer> done) {
    const executor strand = asio::make_strand(state->io);
    if (auto chosen = state->find(name)) {
        launch(state->io, strand, std::move(done), call_task, std::move(chosen), std::move(arguments), std::move(call));
    } else {
        name.resize(std::min<std::size_t>(name.size(), 100));
        launch(state->io, strand, std::move(done), refusal_task,
               "There is no tool " + quote(name) + ". The tools are: " + state->names() + '.');
    }
}

answer answer::of(json::object structured) {
    answer made;
    made.text = json::serialize(structured);
    made.structured = std::move(structured);
    return made;
}

answer answer::error(std::string text) {
    answer made;
    made.text = std::move(text);
    made.is_error = true;
    return made;
}

registry::registry(executor_type io) : state_(std::make_shared<detail::tool_list>()) {
    state_->io = std::move(io);
}

registry::executor_type registry::get_executor() const noexcept {
    return state_->io;
}

void registry::add(tool one) {
    const auto require = [&](bool holds, const char* rule) {
        if (!holds) {
            throw std::invalid_argument{"the tool " + quote(one.name) + ' ' + rule};
        }
    };
    constexpr std::string_view allowed = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-";
    require(!one.name.empty() && one.name.size() <= 64 && one.name.find_first_not_of(allowed) == std::string::npos,
            "needs a name of 1 to 64 letters, digits, '_' and '-'");
    require(!has(one.name), "is in the registry already");
    require(member(one.input_schema, "type") == "object", R"(needs a schema with "type": "object")");
    require(one.call != nullptr, "has no function");
    state_->tools.push_back(std::make_shared<const tool>(std::move(one)));
}

void registry::add(std::vector<tool> several) {
    for (auto& one : several) {
        add(std::move(one));
    }
}

bool registry::has(std::string_view name) const {
    return state_->find(name) != nullptr;
}

json::array registry::definitions(format form) const {
    json::array all;
    for (const auto& one : state_->tools) {
        all.emplace_back(define(*one, form));
    }
    return all;
}

} // namespace cofferdam::tools
