#include "mcp/server.hpp"

#include "base/json.hpp"
#include "testing/rig.hpp"

#include <boost/asio/steady_timer.hpp>

using namespace testing;
namespace json = boost::json;

namespace {

constexpr const char* meta = R"("_meta": {"io.modelcontextprotocol/protocolVersion": "2026-07-28",
                                         "io.modelcontextprotocol/clientCapabilities": {}, "cofferdam/intent": "why"})";

asio::awaitable<tools::answer> nap(json::object arguments, tools::context call) {
    asio::steady_timer timer{co_await asio::this_coro::executor, arguments.empty() ? 0h : 1h};
    co_await timer.async_wait(asio::use_awaitable);
    co_return tools::answer::of({{"intent", call.intent}});
}

asio::awaitable<tools::answer> need_approval(json::object /*arguments*/, tools::context call) {
    auto answer = tools::answer::of({{"approved", true}});
    if (call.approval_token.empty()) {
        answer.run.emplace().approval_id = std::string(48, 'a');
    }
    co_return answer;
}

mcp::configuration small_limits() {
    mcp::configuration config;
    config.approvals = std::make_shared<policy::approvals>();
    config.approval_timeout = 2s;
    config.max_call_bytes = 4096;
    return config;
}

std::string message(const std::string& id, const std::string& method, const std::string& params = "") {
    return R"({"jsonrpc": "2.0", )" + (id.empty() ? "" : "\"id\": " + id + ", ") + R"("method": ")" + method +
           R"(", "params": {)" + params + "}}";
}

struct fixture {
    tools::registry make_tools() {
        tools::registry registry{context.get_executor()};
        registry.add({"nap", "", {{"type", "object"}}, nap});
        registry.add({"risky", "", {{"type", "object"}}, need_approval});
        return registry;
    }

    /// Sends a message, and returns what the server sends until it can only wait.
    std::string send(const std::string& text) {
        server.parse({1, text, {}}, 32)();
        context.restart();
        context.run_for(30ms);
        context.poll();
        return std::exchange(sent, {});
    }

    std::string initialize(const std::string& version) {
        return send(message("0", "initialize", R"("protocolVersion": ")" + version + '"'));
    }

    asio::io_context context;
    std::string sent;
    mcp::server server{make_tools(), "1.2", [this](const rpc::message& whole) { sent += rpc::to_json(whole); },
                       small_limits()};
};

} // namespace

TEST_CASE_FIXTURE(fixture, "requests that name their version need no handshake") {
    const auto found = send(message("1", "server/discover", meta));
    for (const char* part : {R"("supportedVersions":["2026-07-28","2025-11-25",)", R"("resultType":"complete")",
                             R"("cacheScope")", R"(serverInfo":{"name":"cofferdam","version":"1.2"})"}) {
        CHECK_HAS(found, part);
    }
    CHECK_HAS(send(message("\"x\"", "tools/call", std::string{meta} + R"(, "name": "nap")")),
              R"("structuredContent":{"intent":"why"})");
    const auto refused =
        send(message("2", "tools/list", R"("_meta": {"io.modelcontextprotocol/protocolVersion": "1900"})"));
    CHECK_HAS(refused, R"("code":-32022)");
    CHECK_HAS(refused, R"("2024-11-05"],"requested":"1900")");
    CHECK_HAS(send(message("3", "tools/list")), R"("code":-32602)");
    CHECK_HAS(send(message("4", "ping", meta)), R"("code":-32601)");
}

TEST_CASE_FIXTURE(fixture, "a handshake gets its own version, or the latest that has one") {
    CHECK(send(message("1", "ping")) == R"({"jsonrpc":"2.0","id":1,"result":{}})");
    CHECK_HAS(initialize("2099-01-01"), R"("protocolVersion":"2025-11-25")");
    CHECK_HAS(send(message("1", "tools/call", R"("name": "nap")")), "structuredContent");
    CHECK_HAS(initialize("2024-11-05"), R"("protocolVersion":"2024-11-05")");
    CHECK(send(message("", "notifications/initialized")) == "");
    CHECK(
        send(message("1", "tools/call", R"("name": "nap")")) ==
        R"({"jsonrpc":"2.0","id":1,"result":{"isError":false,"content":[{"type":"text","text":"{\"intent\":\"\"}"}]}})");
}

TEST_CASE_FIXTURE(fixture, "a cancelled call ends with no answer, and others go on meanwhile") {
    initialize("2025-11-25");
    const auto long_nap = message("1", "tools/call", R"("name": "nap", "arguments": {"long": true})");
    CHECK(send(long_nap) == "");
    CHECK_HAS(send(long_nap), "a call with this id is in progress");
    CHECK_HAS(send(message("2", "tools/call", R"("name": "nap")")), R"("id":2,"result")");
    CHECK(send(message("", "notifications/cancelled", R"("requestId": "1")")) == "");
    CHECK(server.calls.size() == 1);
    int ended = 0;
    server.calls.on_change = [&] { ++ended; };
    CHECK(send(message("", "notifications/cancelled", R"("requestId": 1)")) == "");
    CHECK(server.calls.size() == 0);
    CHECK(ended == 1);
}

TEST_CASE_FIXTURE(fixture, "a batch is answered as one, in the revision that has them") {
    const auto batch = '[' + message("1", "tools/call", R"("name": "nap")") + ',' + message("", "x") + ',' +
                       message("2", "ping") + ']';
    CHECK_HAS(send(batch), "-32600");
    initialize("2025-03-26");
    const auto answers = send(batch);
    CHECK(answers.starts_with(R"([{"jsonrpc":"2.0","id":2,"result":{}},{"jsonrpc":"2.0","id":1,"result")"));
    CHECK(answers.ends_with("}]"));
}

TEST_CASE_FIXTURE(fixture, "half a surrogate pair is refused by the call's id") {
    CHECK_HAS(send(message("7", "tools/call", R"("name": "nap \ud83d")")), R"("id":7,"error":{"code":-32700)");
}

TEST_CASE_FIXTURE(fixture, "bad messages get their codes") {
    initialize("2025-11-25");
    for (const auto& [text, code] : std::initializer_list<std::pair<std::string, const char*>>{
             {"{", "-32700"},
             {std::string(99, '['), "-32700"},
             {"3", "-32600"},
             {R"({"id": 1, "method": "ping"})", "-32600"},
             {message("null", "ping"), "-32600"},
             {message("1", "resources/list"), "-32601"},
             {message("1", "tools/call", R"("name": "other")"), "-32602"},
             {message("1", "initialize"), "-32602"},
             {message("1", "tools/call", R"("name": "nap", "arguments": "{}")"), "-32602"}}) {
        CHECK_HAS(send(text), code);
    }
    CHECK(send(R"({"jsonrpc": "2.0", "id": 1, "result": {}})") == "");
    CHECK_HAS(send(message("123456789012345678901234567890", "ping")), ":123456789012345678901234567890,");
}

TEST_CASE_FIXTURE(fixture, "an error for an unknown id has no id, but for the revisions that had null") {
    CHECK(send("{\"a\": oops}")
              .starts_with(R"({"jsonrpc":"2.0","error":{"code":-32700,"message":"Parse error: column 7)"));
    initialize("2025-06-18");
    CHECK_HAS(send("{"), R"("id":null)");
    initialize("2025-11-25");
    CHECK_FALSE(contains(send("3"), R"("id")"));
}

TEST_CASE_FIXTURE(fixture, "a repeated key is refused under the call's id") {
    CHECK_HAS(send(message("5", "tools/call", R"("name": "nap", "name": "other")")),
              R"("id":5,"error":{"code":-32600,"message":"the key 'name' is given twice")");
}

TEST_CASE_FIXTURE(fixture, "calls are refused while the unanswered ones are too large") {
    initialize("2025-11-25");
    const auto nap_with = [](const char* id, std::size_t size) {
        return message(id, "tools/call", R"("name": "nap", "arguments": {"a": ")" + std::string(size, 'x') + "\"}");
    };
    CHECK(send(nap_with("1", 5000)) == "");
    CHECK_HAS(send(nap_with("2", 1)), "1 calls are still waiting");
    send(message("", "notifications/cancelled", R"("requestId": 1)"));
    CHECK(send(nap_with("3", 1)) == "");
}

TEST_CASE_FIXTURE(fixture, "a question about approval is withdrawn when its call is cancelled, or in time") {
    send(message("0", "initialize", R"("protocolVersion": "2025-11-25", "capabilities": {"elicitation": {}})"));
    CHECK_HAS(send(message("1", "tools/call", R"("name": "risky")")),
              R"("id":"approval-1","method":"elicitation/create")");
    CHECK(send(message("", "notifications/cancelled", R"("requestId": 1)")) ==
          R"({"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":"approval-1"}})");
    CHECK(send(R"({"jsonrpc": "2.0", "id": "approval-1", "result": {"action": "accept"}})") == "");

    auto all = send(message("2", "tools/call", R"("name": "risky")"));
    context.restart();
    context.run();
    CHECK_HAS(all + sent, "the user has not given that");
    CHECK(server.calls.size() == 0);
}

TEST_CASE_FIXTURE(fixture, "a stateless client's consent counts only with the state of an open question, and once") {
    const auto call_with = [&](const std::string& state) {
        return send(message("1", "tools/call",
                            R"("name": "risky", "inputResponses": 
            {"approval": {"action": "accept", "content": {"approve": true}}},
            "_meta": {"io.modelcontextprotocol/protocolVersion": "2026-07-28",
                      "io.modelcontextprotocol/clientCapabilities": {"elicitation": {"form": {}}}}, "requestState": ")" +
                                state + '"'));
    };
    const auto state = text_of(member(member(parse_json(call_with("guessed")), "result"), "requestState"));
    CHECK_HAS(call_with(state), "approved");
    CHECK_HAS(call_with(state), R"("resultType":"input_required")");
}
