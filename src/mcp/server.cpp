#include "mcp/server.hpp"

#include "base/json.hpp"
#include "base/text.hpp"

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/json/serialize.hpp>

#include <algorithm>

namespace cofferdam::mcp {
namespace {

namespace json = boost::json;

constexpr std::string_view stateless_revision = "2026-07-28";
/// The revisions that begin with `initialize`, with the latest first.
constexpr std::array<std::string_view, 4> handshake_revisions{"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"};
constexpr std::string_view first_with_structured_content = "2025-06-18";
constexpr std::string_view revision_with_batches = "2025-03-26";

constexpr std::string_view version_key = "io.modelcontextprotocol/protocolVersion";
constexpr std::string_view capabilities_key = "io.modelcontextprotocol/clientCapabilities";

/// The error code that MCP adds to those of JSON-RPC.
constexpr int unsupported_version = -32022;

json::array all_revisions() {
    json::array all{stateless_revision};
    all.insert(all.end(), handshake_revisions.begin(), handshake_revisions.end());
    return all;
}

/// Returns whether a request uses the stateless revision. Throws if it neither does that nor follows a handshake.
bool is_stateless(const json::value& params, bool initialized) {
    const auto& meta = member(params, "_meta");
    const auto& version = member(meta, version_key);
    if (initialized && (version.is_null() || std::ranges::count(handshake_revisions, text_of(version)) != 0)) {
        return false;
    }
    if (version.is_string() && text_of(version) != stateless_revision) {
        throw rpc::call_error{unsupported_version,
                              "Unsupported protocol version; those before " + std::string{stateless_revision} +
                                  " begin with initialize",
                              {{"supported", all_revisions()}, {"requested", version}}};
    }
    if (!version.is_string() || !member(meta, capabilities_key).is_object()) {
        throw rpc::call_error{rpc::codes::invalid_params, "Send initialize first, or give params._meta the keys " +
                                                              std::string{version_key} + " and " +
                                                              std::string{capabilities_key}};
    }
    return true;
}

/// Lets the client cache a result. The tools and the versions never change while the process lives, but the tools
/// depend on its options, so the cache must be private.
json::object cacheable(json::object result) {
    result["ttlMs"] = 60'000;
    result["cacheScope"] = "private";
    return result;
}

json::object call_result(tools::answer answer, bool with_structured_content) {
    json::object result{{"isError", answer.is_error}};
    result["content"].emplace_array().emplace_back(json::object{{"type", "text"}, {"text", answer.text}});
    if (with_structured_content && answer.structured) {
        result["structuredContent"] = *std::move(answer.structured);
    }
    return result;
}

json::object capabilities() {
    return {{"tools", json::object{}}};
}

} // namespace

server::server(tools::registry tools, std::string version, rpc::message_sink send)
    : tools_(std::move(tools)), version_(std::move(version)),
      dispatcher_(std::move(send), std::bind_front(&server::on_request, this),
                  std::bind_front(&server::on_notification, this)) {}

void server::on_notification(std::string_view method, const json::value& params) {
    if (method != "notifications/cancelled") {
        return;
    }
    if (const auto call = calls_.extract(json::serialize(member(params, "requestId")))) {
        call.mapped()->cancelled_by_client = true;
        call.mapped()->cancellation.emit(boost::asio::cancellation_type::terminal);
    }
}

void server::on_request(std::string_view method, const json::value& params, const rpc::responder& respond) {
    if (method == "initialize") {
        send_result(respond, initialize(params), false);
        return;
    }
    // A client that will shake hands may ping before it does.
    const bool stateless =
        is_stateless(params, method == "ping" || (!negotiated_revision_.empty() && method != "server/discover"));
    if (method == "tools/call") {
        call_tool(params, respond, stateless);
    } else if (method == "tools/list") {
        if (!member(params, "cursor").is_null()) {
            throw rpc::call_error{rpc::codes::invalid_params, "Invalid cursor: the list has one page"};
        }
        const json::object list{{"tools", tools_.definitions(tools::format::mcp)}};
        send_result(respond, stateless ? cacheable(list) : list, stateless);
    } else if (method == "server/discover" && stateless) {
        send_result(respond, cacheable({{"supportedVersions", all_revisions()}, {"capabilities", capabilities()}}),
                    stateless);
    } else if (method == "ping" && !stateless) {
        send_result(respond, {}, stateless);
    } else {
        throw rpc::call_error{rpc::codes::method_not_found, "Method not found: " + quote(method.substr(0, 100))};
    }
}

json::object server::identity() const {
    return {{"name", "cofferdam"}, {"version", version_}};
}

json::object server::initialize(const json::value& params) {
    const auto& requested = member(params, "protocolVersion");
    if (!requested.is_string()) {
        throw rpc::call_error{rpc::codes::invalid_params, "initialize needs a protocolVersion"};
    }
    const bool supported = std::ranges::count(handshake_revisions, text_of(requested)) != 0;
    negotiated_revision_ = supported ? text_of(requested) : handshake_revisions.front();
    dispatcher_.allow_batches(negotiated_revision_ == revision_with_batches);
    return {{"protocolVersion", negotiated_revision_}, {"capabilities", capabilities()}, {"serverInfo", identity()}};
}

void server::call_tool(const json::value& params, const rpc::responder& respond, bool stateless) {
    const auto name = text_of(member(params, "name"));
    const auto& arguments = member(params, "arguments");
    if (!tools_.has(name)) {
        throw rpc::call_error{rpc::codes::invalid_params, "Unknown tool: " + quote(name.substr(0, 100))};
    }
    if (!arguments.is_object() && !arguments.is_null()) {
        throw rpc::call_error{rpc::codes::invalid_params, "arguments must be an object"};
    }
    const auto running = std::make_shared<running_call>();
    if (!calls_.emplace(respond.id(), running).second) {
        throw rpc::call_error{rpc::codes::invalid_request, "A call with this id is still running"};
    }
    tools::context call_context;
    const auto& meta = member(params, "_meta");
    call_context.intent = text_of(member(meta, "cofferdam/intent"));
    call_context.workflow_state = text_of(member(meta, "cofferdam/workflowState"));
    call_context.approval_token = text_of(member(meta, "cofferdam/approvalToken"));

    const bool structured = stateless || negotiated_revision_ >= first_with_structured_content;
    auto on_answer = [this, respond, running, stateless, structured](error_code, tools::answer answer) {
        --busy_;
        if (running->cancelled_by_client) {
            respond.discard();
        } else {
            calls_.erase(respond.id());
            send_result(respond, call_result(std::move(answer), structured), stateless);
        }
        if (on_call_end_) {
            on_call_end_();
        }
    };
    ++busy_;
    tools_.async_call(name, arguments.is_null() ? json::object{} : arguments.get_object(), std::move(call_context),
                      boost::asio::bind_cancellation_slot(running->cancellation.slot(), std::move(on_answer)));
}

void server::send_result(const rpc::responder& respond, json::object result, bool stateless) const {
    if (stateless) {
        result["resultType"] = "complete";
        result["_meta"].emplace_object()["io.modelcontextprotocol/serverInfo"] = identity();
    }
    respond.succeed(json::serialize(result));
}

void server::cancel_all() {
    for (const auto& [id, running] : calls_) {
        running->cancellation.emit(boost::asio::cancellation_type::terminal);
    }
}

} // namespace cofferdam::mcp
