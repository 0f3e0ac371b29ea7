// MCP's streamable HTTP. Each request gets a server of its own and one JSON response, so any replica can take it.

#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "mcp/server.hpp"
#include "service/routes.hpp"

namespace cofferdam::service {
namespace {

constexpr int header_mismatch = -32020;

/// The revision that the specification presumes for a request without the header.
constexpr std::string_view first_http_revision = "2025-03-26";

void check_mcp_headers(const exchange& call, std::string_view revision, std::string_view method,
                       const boost::json::value& params) {
    const auto require = [&](const std::string& header, std::string_view expected) {
        if (call.header(header) != expected) {
            throw rpc::call_error{header_mismatch, "The header " + header + " does not match the body"};
        }
    };
    require("mcp-protocol-version", revision);
    require("mcp-method", method);
    // A name that a header cannot hold comes in base64, and is no tool's.
    if (method == "tools/call" && !call.header("mcp-name").starts_with("=?base64?")) {
        require("mcp-name", text_of(member(params, "name")));
    }
}

unsigned mcp_status(const rpc::message& answer, bool has_handshake) {
    constexpr std::size_t longest_error = 4096;
    const auto parsed = answer.json.size() <= longest_error ? parse_json(answer.json) : nullptr;
    const auto& code = member(member(parsed, "error"), "code");
    if (code == rpc::codes::parse_error || code == rpc::codes::invalid_request) {
        return 400;
    }
    // After a handshake, a 404 would say that the session has ended.
    if (code.is_null() || code == rpc::codes::server_error || has_handshake) {
        return 200;
    }
    return code == rpc::codes::method_not_found ? 404 : 400;
}

} // namespace

awaitable<response> serve_mcp_request(state& shared, exchange& call) {
    if (const auto origin = call.header("origin");
        !origin.empty() && !origin.ends_with("://" + std::string{call.header("host")})) {
        throw serve::forbidden{"a page of another origin may not use MCP"};
    }
    auto& key = *call.caller;
    if (!key.mcp_tools) {
        key.mcp_tools = shared.config.make_tools(key);
    }
    bool is_stateless = false;
    mcp::configuration config;
    config.instructions = shared.config.mcp_instructions;
    config.backed_up = [] { return true; };
    config.check_stateless_request = [&](auto revision, auto method, const auto& params) {
        is_stateless = true;
        check_mcp_headers(call, revision, method, params);
    };
    std::optional<rpc::message> answer;
    mcp::server server{*key.mcp_tools, shared.config.session.version,
                       [&](rpc::message sent) { answer = std::move(sent); }, std::move(config)};
    server.max_batch = 64;
    server.calls.on_change = [&] { call.changes.notify(); };
    const auto revision = call.header("mcp-protocol-version");
    const bool has_handshake = server.resume(revision.empty() ? first_http_revision : revision);

    // The id of a session is stored nowhere. It only leads a cancellation to the request that it is for.
    const std::pair session{&key, std::string{call.header("mcp-session-id")}};
    if (!session.second.empty() && call.body.size() < 4096 &&
        member(parse_json(call.body), "method") == "notifications/cancelled") {
        for (auto [other, end] = shared.mcp_requests.equal_range(session); other != end; ++other) {
            other->second->parse({1, call.body, {}}, shared.config.max_depth)();
        }
    }
    std::function<void()> receive;
    const auto parse = [&] { receive = server.parse({1, std::move(call.body), {}}, shared.config.max_depth); };
    co_await work_on(call.body.size(), parse);
    receive();
    const auto place = shared.mcp_requests.emplace(session, &server);
    const scope_exit leave{[&] { shared.mcp_requests.erase(place); }};

    const auto is_answered = [&] { return server.calls.size() == 0; };
    co_await wait_until(call.changes, [&] { return is_answered() || call.is_abandoned; });
    server.cancel_all();
    co_await wait_until(call.changes, is_answered);
    if (!answer) {
        co_return response{202, "", ""};
    }
    response answered{mcp_status(*answer, has_handshake && !is_stateless), *std::move(answer)};
    if (session.second.empty() && !is_stateless &&
        contains(answered.body.json.substr(0, 4096), R"("protocolVersion")")) {
        answered.headers.emplace_back("Mcp-Session-Id", random_name(32));
    }
    co_return answered;
}

} // namespace cofferdam::service
