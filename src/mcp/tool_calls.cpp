#include "mcp/tool_calls.hpp"

#include "base/json.hpp"
#include "base/text.hpp"

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/cancellation_signal.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/json/parse.hpp>

namespace cofferdam::mcp {
namespace {

namespace json = boost::json;

/// The key of the question among a stateless result's `inputRequests`.
constexpr std::string_view approval_key = "approval";

json::object call_result(tools::answer answer, bool with_structured_content) {
    json::object result{{"isError", answer.is_error}};
    result["content"] = tools::content_of(answer, tools::format::mcp);
    if (with_structured_content && answer.structured) {
        result["structuredContent"] = *std::move(answer.structured);
    }
    return result;
}

} // namespace

struct tool_calls::call {
    call(const tools::registry::executor_type& io, rpc::responder responder, call_terms agreed)
        : respond(std::move(responder)), terms(std::move(agreed)), progress_timer(io), approval_timer(io) {}

    rpc::responder respond;
    call_terms terms;
    std::string tool;
    json::object arguments;
    tools::context context;
    boost::asio::cancellation_signal cancellation;
    rpc::call_table::handle entry;
    bool ended = false;

    json::value progress_token;
    std::int64_t progress_reports = 0;
    boost::asio::steady_timer progress_timer;

    std::string question_id; ///< Set while the client has a question about this call.
    refused_call refused;
    boost::asio::steady_timer approval_timer;
};

void tool_calls::start(const json::value& params, const rpc::responder& respond, call_terms terms) {
    const auto name = text_of(member(params, "name"));
    const auto& arguments = member(params, "arguments");
    if (!tools_.has(name)) {
        throw rpc::call_error{rpc::codes::invalid_params, "Unknown tool: " + quote(name.substr(0, 100))};
    }
    if (!arguments.is_object() && !arguments.is_null()) {
        throw rpc::call_error{rpc::codes::invalid_params, "arguments must be an object"};
    }
    if (calls_.size() >= config_.max_calls || calls_.bytes() >= config_.max_call_bytes) {
        terms.send_result(
            call_result(tools::answer::error("Nothing was run, because " + std::to_string(calls_.size()) +
                                             " calls are still waiting. Call again when they have ended."),
                        false));
        return;
    }
    const auto current = std::make_shared<call>(tools_.get_executor(), respond, std::move(terms));
    const auto& meta = member(params, "_meta");
    current->terms.elicitation = current->terms.elicitation && config_.approvals;
    current->tool = name;
    current->arguments = arguments.is_null() ? json::object{} : arguments.get_object();
    current->context.intent = text_of(member(meta, "cofferdam/intent"));
    current->context.workflow_state = text_of(member(meta, "cofferdam/workflowState"));
    current->context.approval_token = text_of(member(meta, "cofferdam/approvalToken"));
    current->progress_token = member(meta, "progressToken");
    current->entry = calls_.add(respond.id(), current->terms.request_bytes, [this, current] { interrupt(current); });
    if (current->progress_token.is_string() || current->progress_token.is_number()) {
        report_progress_later(current);
    }

    // Without a reply to a question that is still open, the call is refused again, and so asks again.
    const auto& reply = member(member(params, "inputResponses"), approval_key);
    if (const auto refused = open_questions_.take(text_of(member(params, "requestState")));
        refused && reply.is_object()) {
        act_on_reply(current, *refused, reply);
    } else {
        run(current);
    }
}

void tool_calls::run(const shared_call& current) {
    auto on_done = [this, current](error_code error, tools::answer answer) {
        current->terms.elicitation = current->terms.elicitation && !error;
        on_answer(current, std::move(answer));
    };
    try {
        auto arguments = current->terms.elicitation ? current->arguments : std::move(current->arguments);
        tools_.async_call(current->tool, std::move(arguments), current->context,
                          boost::asio::bind_cancellation_slot(current->cancellation.slot(), std::move(on_done)));
    } catch (const std::bad_alloc&) {
        finish_with(current, tools::answer::error("Nothing was run, because the server is out of memory."));
    }
}

void tool_calls::on_answer(const shared_call& current, tools::answer answer) {
    if (current->terms.elicitation && (can_ask_ || current->terms.stateless) && answer.run &&
        !answer.run->approval_id.empty()) {
        ask_for_approval(current, answer);
    } else {
        finish_with(current, std::move(answer));
    }
}

void tool_calls::ask_for_approval(const shared_call& current, const tools::answer& refusal) {
    const auto& refused_run = refusal.run.value();
    current->refused.approval_id = refused_run.approval_id;
    current->refused.shell = refusal.structured ? text_of(member(*refusal.structured, "shellId")) : "";
    const auto& reason = refused_run.err.data;
    auto question =
        approval_question(current->tool, current->arguments, reason.substr(0, reason.find("\nthe approval token ")));
    if (current->terms.stateless) {
        finish(current, [&] {
            json::object result{{"resultType", "input_required"},
                                {"requestState", open_questions_.add(current->refused)}};
            result["inputRequests"].emplace_object()[approval_key] = {{"method", "elicitation/create"},
                                                                      {"params", question}};
            return result;
        });
        return;
    }
    current->question_id = "\"approval-" + std::to_string(++last_question_) + '"';
    asking_.emplace(current->question_id, current);
    current->approval_timer.expires_after(config_.approval_timeout);
    current->approval_timer.async_wait([this, current](error_code) { withdraw_question(current); });
    send_(rpc::request_text(current->question_id, "elicitation/create", question));
}

void tool_calls::stop_asking() {
    can_ask_ = false;
    for (const auto& [id, asked] : asking_) {
        asked->approval_timer.cancel();
    }
}

void tool_calls::on_response(const std::string& id, const json::value& result) {
    if (const auto asked = asking_.extract(id)) {
        const auto& current = asked.mapped();
        current->question_id.clear();
        current->approval_timer.cancel();
        act_on_reply(current, current->refused, result);
    }
}

void tool_calls::act_on_reply(const shared_call& current, const refused_call& refused, const json::value& reply) {
    const auto& action = member(reply, "action");
    if (!approves(reply)) {
        finish_with(current,
                    tools::answer::error(std::string{"Nothing was run: the call needs approval, and the user "} +
                                         (action == "decline" ? "has declined it" : "has not given that") +
                                         ". Do not try it in another spelling. Ask the user how to go on."));
        return;
    }
    current->refused = refused;
    auto& approved = current->refused.approved_ids;
    approved.push_back(current->refused.approval_id);
    // A call can need an approval for its command, for its sandbox and for a pull. Each attempt uses its tokens up.
    current->terms.elicitation = current->terms.elicitation && approved.size() < 3;
    auto& tokens = current->context.approval_token;
    tokens.clear();
    for (const auto& id : approved) {
        tokens += (tokens.empty() ? "" : " ") + config_.approvals->issue(id);
    }
    if (member(current->arguments, "shell_id") == "new") {
        current->arguments["shell_id"] = refused.shell;
    }
    run(current);
}

void tool_calls::withdraw_question(const shared_call& current) {
    if (const auto id = std::exchange(current->question_id, {}); !id.empty()) {
        asking_.erase(id);
        send_(rpc::request_text({}, "notifications/cancelled", {{"requestId", json::parse(id)}}));
        act_on_reply(current, current->refused, {});
    }
}

void tool_calls::report_progress_later(const shared_call& current) {
    current->progress_timer.expires_after(config_.progress_interval);
    current->progress_timer.async_wait([this, current](error_code) {
        if (current->ended || rpc::call_table::is_abandoned(current->entry)) {
            return;
        }
        const auto elapsed = to_text(++current->progress_reports * config_.progress_interval);
        if (!config_.backed_up()) {
            send_(rpc::request_text(
                {}, "notifications/progress",
                {{"progressToken", current->progress_token},
                 {"progress", current->progress_reports},
                 {"message", current->question_id.empty() ? "In progress for " + elapsed : "Waiting for approval"}}));
        }
        report_progress_later(current);
    });
}

void tool_calls::finish_with(const shared_call& current, tools::answer answer) {
    finish(current, [&] { return call_result(std::move(answer), current->terms.structured_content); });
}

void tool_calls::finish(const shared_call& current, const std::function<json::object()>& make_result) {
    current->ended = true;
    current->progress_timer.cancel();
    current->approval_timer.cancel();
    if (rpc::call_table::is_abandoned(current->entry)) {
        current->respond.discard();
    } else {
        try {
            current->terms.send_result(make_result());
        } catch (const std::bad_alloc&) {
            current->respond.fail(rpc::out_of_memory_error());
        }
    }
    calls_.remove(current->entry);
}

void tool_calls::interrupt(const shared_call& current) {
    current->terms.elicitation = false;
    current->cancellation.emit(boost::asio::cancellation_type::terminal);
    withdraw_question(current);
}

} // namespace cofferdam::mcp
