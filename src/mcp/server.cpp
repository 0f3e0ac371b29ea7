#include "mcp/server.hpp"

#include "base/bounded_json.hpp"
#include "base/json.hpp"
#include "base/json_writer.hpp"
#include "base/text.hpp"

#include <boost/algorithm/string/replace.hpp>
#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/json/serialize.hpp>

#include <algorithm>

namespace cofferdam::mcp {
namespace {

namespace json = boost::json;

constexpr std::string_view stateless_revision = "2026-07-28";
/// The latest first.
constexpr std::array<std::string_view, 4> handshake_revisions{"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"};
constexpr std::string_view first_with_structured_content = "2025-06-18";

constexpr std::string_view version_key = "io.modelcontextprotocol/protocolVersion";
constexpr std::string_view capabilities_key = "io.modelcontextprotocol/clientCapabilities";

constexpr int parse_error = -32700;
constexpr int invalid_request = -32600;
constexpr int method_not_found = -32601;
constexpr int invalid_params = -32602;
constexpr int unsupported_version = -32022;

struct refusal {
    int code;
    std::string message;
    json::object data = {};
};

std::string response(std::string_view id, std::string_view kind, std::string_view content) {
    json_object message;
    message.text("jsonrpc", "2.0");
    message.raw("id", id);
    message.raw(kind, content);
    return message.finish();
}

std::string response(std::string_view id, const refusal& why) {
    json_object error;
    error.number("code", why.code);
    error.text("message", why.message);
    if (!why.data.empty()) {
        error.raw("data", json::serialize(why.data));
    }
    return response(id, "error", error.finish());
}

/// Models do write half of a surrogate pair, and a client waits for an answer that has its id.
std::string id_despite_surrogates(std::string_view message, std::size_t max_depth) {
    try {
        const auto parsed = parse_bounded_json(
            boost::algorithm::ireplace_all_copy(std::string{message}, "\\ud", "\\u1", std::locale::classic()),
            max_depth);
        const auto& id = member(parsed.value, "id");
        return id.is_string() || id.is_number() ? json::serialize(id) : "null";
    } catch (const std::invalid_argument&) {
        return "null";
    }
}

json::array all_revisions() {
    json::array all{stateless_revision};
    all.insert(all.end(), handshake_revisions.begin(), handshake_revisions.end());
    return all;
}

/// Whether the request names its own version, which must then be the one that does so.
bool is_stateless(const json::value& params, bool initialized) {
    const auto& meta = member(params, "_meta");
    const auto& version = member(meta, version_key);
    if (initialized && (version.is_null() || std::ranges::count(handshake_revisions, text_of(version)) != 0)) {
        return false;
    }
    if (version.is_string() && text_of(version) != stateless_revision) {
        throw refusal{unsupported_version,
                      "Unsupported protocol version; those before " + std::string{stateless_revision} +
                          " begin with initialize",
                      {{"supported", all_revisions()}, {"requested", version}}};
    }
    if (!version.is_string() || !member(meta, capabilities_key).is_object()) {
        throw refusal{invalid_params, "Send initialize first, or give params._meta the keys " +
                                          std::string{version_key} + " and " + std::string{capabilities_key}};
    }
    return true;
}

/// Neither the tools nor the versions change while the process lives, but the tools depend on its options.
json::object cacheable(json::object result) {
    result["ttlMs"] = 60'000;
    result["cacheScope"] = "private";
    return result;
}

json::object capabilities() {
    return {{"tools", json::object{}}};
}

} // namespace

/// The responses to one message. Those to a batch, which revision 2025-03-26 allows, go out together after the last.
class server::outbox {
public:
    outbox(const server& owner, std::size_t expected, bool is_batch)
        : owner_(owner), left_(expected), is_batch_(is_batch) {}

    /// Once for each part; empty if it gets no response.
    void settle(const std::string& message) {
        text_ += (text_.empty() || message.empty() ? "" : ",") + message;
        if (--left_ == 0 && !text_.empty()) {
            owner_.send_(is_batch_ ? '[' + text_ + ']' : std::move(text_));
        }
    }

private:
    const server& owner_;
    std::size_t left_;
    bool is_batch_;
    std::string text_;
};

server::server(tools::registry tools, std::string version, std::function<void(std::string)> send)
    : tools_(std::move(tools)), version_(std::move(version)), send_(std::move(send)) {}

void server::reject(std::string_view cause) {
    send_(response("null", {parse_error, "Parse error: " + std::string{cause}}));
}

void server::receive(std::string_view message, std::size_t max_depth) {
    parsed_json parsed;
    try {
        parsed = parse_bounded_json(message, max_depth);
    } catch (const std::invalid_argument& thrown) {
        send_(response(id_despite_surrogates(message, max_depth),
                       {parse_error, std::string{"Parse error: "} + thrown.what()}));
        return;
    }
    const auto batch = negotiated_ == "2025-03-26" ? items(parsed.value) : std::span<const json::value>{};
    const auto parts = batch.empty() ? std::span<const json::value>{&parsed.value, 1} : batch;
    const auto reply_to = std::make_shared<outbox>(*this, parts.size(), !batch.empty());
    for (const auto& part : parts) {
        handle(part, parsed.written_id, reply_to);
    }
}

void server::handle(const json::value& message, const std::string& written_id,
                    const std::shared_ptr<outbox>& reply_to) {
    const auto& id = member(message, "id");
    const auto& method = member(message, "method");
    const auto& params = member(message, "params");
    const auto has = [&](std::string_view key) { return message.is_object() && message.get_object().contains(key); };
    request asked{"null", false, reply_to};
    if (id.is_string() || id.is_number()) {
        asked.id = id.is_double() && !written_id.empty() ? written_id : json::serialize(id);
    }
    if (method.is_string() ? !has("id") : has("result") || has("error")) {
        const auto found = calls_.find(json::serialize(member(params, "requestId")));
        if (method == "notifications/cancelled" && found != calls_.end()) {
            found->second->wanted = false;
            calls_.extract(found).mapped()->cancellation.emit(boost::asio::cancellation_type::terminal);
        }
        reply_to->settle({});
        return;
    }
    try {
        if (member(message, "jsonrpc") != "2.0" || !method.is_string() || asked.id == "null") {
            throw refusal{invalid_request,
                          R"(A request is an object with "jsonrpc": "2.0", a method, and a string or a number as id)"};
        }
        if (!params.is_object() && !params.is_null()) {
            throw refusal{invalid_params, "params must be an object"};
        }
        dispatch(method.get_string(), params, asked);
    } catch (const refusal& why) {
        reply_to->settle(response(asked.id, why));
    }
}

void server::dispatch(std::string_view method, const json::value& params, request asked) {
    if (method == "initialize") {
        answer(asked, initialize(params));
        return;
    }
    // A handshake's ping may come before it.
    asked.stateless = is_stateless(params, method == "ping" || (!negotiated_.empty() && method != "server/discover"));
    if (method == "tools/call") {
        call_tool(params, asked);
    } else if (method == "tools/list") {
        if (!member(params, "cursor").is_null()) {
            throw refusal{invalid_params, "Invalid cursor: the list has one page"};
        }
        const json::object list{{"tools", tools_.definitions(tools::format::mcp)}};
        answer(asked, asked.stateless ? cacheable(list) : list);
    } else if (method == "server/discover" && asked.stateless) {
        answer(asked, cacheable({{"supportedVersions", all_revisions()}, {"capabilities", capabilities()}}));
    } else if (method == "ping" && !asked.stateless) {
        answer(asked, {});
    } else {
        throw refusal{method_not_found, "Method not found: " + quote(method.substr(0, 100))};
    }
}

json::object server::identity() const {
    return {{"name", "cofferdam"}, {"version", version_}};
}

json::object server::initialize(const json::value& params) {
    const auto& wanted = member(params, "protocolVersion");
    if (!wanted.is_string()) {
        throw refusal{invalid_params, "initialize needs a protocolVersion"};
    }
    const bool known = std::ranges::count(handshake_revisions, text_of(wanted)) != 0;
    negotiated_ = known ? text_of(wanted) : handshake_revisions.front();
    return {{"protocolVersion", negotiated_}, {"capabilities", capabilities()}, {"serverInfo", identity()}};
}

void server::call_tool(const json::value& params, const request& asked) {
    const auto name = text_of(member(params, "name"));
    const auto& arguments = member(params, "arguments");
    if (!tools_.has(name)) {
        throw refusal{invalid_params, "Unknown tool: " + quote(name.substr(0, 100))};
    }
    if (!arguments.is_object() && !arguments.is_null()) {
        throw refusal{invalid_params, "arguments must be an object"};
    }
    const auto running = std::make_shared<call>();
    if (!calls_.emplace(asked.id, running).second) {
        throw refusal{invalid_request, "A call with this id is still running"};
    }
    tools::context known;
    const auto& meta = member(params, "_meta");
    known.intent = text_of(member(meta, "cofferdam/intent"));
    known.workflow_state = text_of(member(meta, "cofferdam/workflowState"));
    known.approval_token = text_of(member(meta, "cofferdam/approvalToken"));

    const bool structured = asked.stateless || negotiated_ >= first_with_structured_content;
    auto on_answer = [this, asked, running, structured](error_code, tools::answer given) {
        --busy_;
        if (!running->wanted) {
            asked.reply_to->settle({});
            return;
        }
        calls_.erase(asked.id);
        json::object result{{"isError", given.is_error}};
        result["content"].emplace_array().emplace_back(json::object{{"type", "text"}, {"text", given.text}});
        if (structured && given.structured) {
            result["structuredContent"] = *std::move(given.structured);
        }
        answer(asked, std::move(result));
    };
    ++busy_;
    tools_.async_call(name, arguments.is_null() ? json::object{} : arguments.get_object(), std::move(known),
                      boost::asio::bind_cancellation_slot(running->cancellation.slot(), std::move(on_answer)));
}

void server::answer(const request& asked, json::object result) const {
    if (asked.stateless) {
        result["resultType"] = "complete";
        result["_meta"].emplace_object()["io.modelcontextprotocol/serverInfo"] = identity();
    }
    asked.reply_to->settle(response(asked.id, "result", json::serialize(result)));
}

void server::cancel_all() {
    for (const auto& [id, running] : calls_) {
        running->cancellation.emit(boost::asio::cancellation_type::terminal);
    }
}

} // namespace cofferdam::mcp
