#include "mcp/server.hpp"

#include "base/json.hpp"
#include "base/text.hpp"

#include <boost/json/serialize.hpp>

#include <algorithm>

namespace cofferdam::mcp {
namespace {

namespace json = boost::json;

constexpr std::string_view stateless_revision = "2026-07-28";
/// The revisions that begin with `initialize`, with the latest first.
constexpr std::array<std::string_view, 4> handshake_revisions{"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"};
constexpr std::string_view first_with_annotations = "2025-03-26";
constexpr std::string_view first_with_structured_content = "2025-06-18";
constexpr std::string_view first_with_elicitation = "2025-06-18";
constexpr std::string_view first_without_null_ids = "2025-11-25";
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

} // namespace

server::server(tools::registry tools, std::string version, rpc::message_sink send, configuration config)
    : json_rpc_server(std::move(send)), tools_(std::move(tools)), version_(std::move(version)),
      instructions_(config.instructions), check_stateless_request_(config.check_stateless_request),
      tool_calls_(tools_, std::move(config), send_, calls) {
    omits_null_ids_ = true;
}

void server::on_notification(std::string_view method, const json::value& params) {
    if (method == "notifications/cancelled") {
        calls.abandon(json::serialize(member(params, "requestId")));
    }
}

void server::on_request(std::string_view method, const json::value& params, const rpc::responder& respond) {
    if (method == "initialize") {
        send_result(respond, initialize(params), false);
        return;
    }
    if (const auto& version = member(member(params, "_meta"), version_key);
        version.is_string() && std::ranges::count(handshake_revisions, text_of(version)) == 0) {
        check_stateless_request_(version.get_string(), method, params);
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
        send_result(respond, list_tools(stateless), stateless);
    } else if (method == "server/discover" && stateless) {
        send_result(respond, cacheable(with_introduction({{"supportedVersions", all_revisions()}})), stateless);
    } else if (method == "ping" && !stateless) {
        send_result(respond, {}, stateless);
    } else {
        throw rpc::call_error{rpc::codes::method_not_found, "Method not found: " + quote(method.substr(0, 100))};
    }
}

json::object server::list_tools(bool stateless) const {
    auto definitions = tools_.definitions(tools::format::mcp);
    if (stateless) {
        return cacheable({{"tools", std::move(definitions)}});
    }
    for (auto& definition : definitions) {
        if (negotiated_revision_ < first_with_structured_content) {
            definition.as_object().erase("outputSchema");
        }
        if (negotiated_revision_ < first_with_annotations) {
            definition.as_object().erase("annotations");
        }
    }
    return {{"tools", std::move(definitions)}};
}

json::object server::with_introduction(json::object result) const {
    result["capabilities"] = json::object{{"tools", json::object{}}};
    if (!instructions_.empty()) {
        result["instructions"] = instructions_;
    }
    return result;
}

json::object server::identity() const {
    return {{"name", "cofferdam"}, {"version", version_}};
}

bool server::resume(std::string_view revision) {
    if (std::ranges::count(handshake_revisions, revision) == 0) {
        return false;
    }
    negotiated_revision_ = revision;
    allows_batches_ = negotiated_revision_ == revision_with_batches;
    omits_null_ids_ = negotiated_revision_ >= first_without_null_ids;
    return true;
}

json::object server::initialize(const json::value& params) {
    const auto& requested = member(params, "protocolVersion");
    if (!requested.is_string()) {
        throw rpc::call_error{rpc::codes::invalid_params, "initialize needs a protocolVersion"};
    }
    if (!resume(requested.get_string())) {
        resume(handshake_revisions.front());
    }
    client_can_elicit_ = negotiated_revision_ >= first_with_elicitation && can_elicit(member(params, "capabilities"));
    return with_introduction({{"protocolVersion", negotiated_revision_}, {"serverInfo", identity()}});
}

void server::call_tool(const json::value& params, const rpc::responder& respond, bool stateless) {
    call_terms terms;
    terms.stateless = stateless;
    terms.structured_content = stateless || negotiated_revision_ >= first_with_structured_content;
    terms.elicitation = stateless ? can_elicit(member(member(params, "_meta"), capabilities_key)) : client_can_elicit_;
    terms.request_bytes = incoming_bytes_;
    terms.send_result = [this, respond, stateless](json::object result) {
        send_result(respond, std::move(result), stateless);
    };
    tool_calls_.start(params, respond, std::move(terms));
}

void server::send_result(const rpc::responder& respond, json::object result, bool stateless) const {
    if (stateless) {
        result.emplace("resultType", "complete");
        result["_meta"].emplace_object()["io.modelcontextprotocol/serverInfo"] = identity();
    }
    respond.succeed(json::serialize(result));
}

} // namespace cofferdam::mcp
