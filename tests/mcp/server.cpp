#include "mcp/server.hpp"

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

std::string message(const std::string& id, const std::string& method, const std::string& params = "") {
    return R"({"jsonrpc": "2.0", )" + (id.empty() ? "" : "\"id\": " + id + ", ") + R"("method": ")" + method +
           R"(", "params": {)" + params + "}}";
}

struct fixture {
    tools::registry make_tools() {
        tools::registry registry{context.get_executor()};
        registry.add({"nap", "", {{"type", "object"}}, nap});
        return registry;
    }

    /// Sends a message, and returns what the server sends until it can only wait.
    std::string send(const std::string& text) {
        server.receive(rpc::parse_message({1, text, {}}, 32));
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
    mcp::server server{make_tools(), "1.2", [this](const std::string& text) { sent += text; }};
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
    CHECK_HAS(send(long_nap), "still running");
    CHECK_HAS(send(message("2", "tools/call", R"("name": "nap")")), R"("id":2,"result")");
    CHECK(send(message("", "notifications/cancelled", R"("requestId": "1")")) == "");
    CHECK(server.busy() == 1);
    int ended = 0;
    server.on_call_end([&] { ++ended; });
    CHECK(send(message("", "notifications/cancelled", R"("requestId": 1)")) == "");
    CHECK(server.busy() == 0);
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
