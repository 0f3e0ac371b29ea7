#include "testing/toolbox.hpp"

#include <boost/json/serialize.hpp>

using namespace testing;
namespace json = boost::json;

namespace {

/// Blocks the tenant "b", and records the last request.
class recording_gate final : public policy::gate {
public:
    asio::awaitable<policy::decision> decide(const request& req) override {
        last = req.values();
        co_return last.tenant == "b" ? policy::decision::block("not you") : policy::decision::allow();
    }

    request::contents last;
};

struct fixture {
    explicit fixture(options settings = test_options(), request prototype = reused(""))
        : env(std::move(settings), gate) {
        registry.add(tools::bash_execute(env.runner, std::move(prototype)));
    }

    tools::answer bash(std::string_view arguments, tools::context call_context = {}) {
        return call_tool(env, registry, "bash_execute", arguments, std::move(call_context));
    }

    std::shared_ptr<recording_gate> gate = std::make_shared<recording_gate>();
    rig env;
    tools::registry registry{env.context.get_executor()};
};

asio::awaitable<tools::answer> shout(json::object arguments, tools::context call_context) {
    co_return tools::answer::of({{"to", call_context.tenant}, {"text", arguments.at("text")}});
}

asio::awaitable<void> call_inline(const tools::registry& registry) {
    const auto answer =
        co_await registry.async_call("bash_execute", R"({"command": "echo a rather long string, on the heap"})",
                                     tools::context{"a tenant with a rather long name"});
    CHECK_HAS(answer.text, "on the heap");
}

} // namespace

TEST_CASE_FIXTURE(fixture, "a command that fails is no tool error") {
    const auto answer = bash(R"({"command": "echo out; echo err >&2; exit 3"})");
    CHECK(answer.text == R"({"stdout":"out","stderr":"err","exitCode":3})");
    CHECK_FALSE(answer.is_error);
    CHECK(answer.run.value().sandboxed);
    const auto flood = bash(R"({"command": "seq 1000000"})").text;
    CHECK(flood.size() < 16'384 + 50);
    CHECK(flood.starts_with(R"({"stdout":"1\n2\n)"));
    CHECK_HAS(flood, "999999\\n1000000\"");
    env.await(call_inline(registry));
}

TEST_CASE_FIXTURE(fixture, "a timeout is a tool error, with the output so far") {
    const auto answer = bash(R"({"command": "echo early; sleep 60", "timeout_ms": 5})");
    CHECK(answer.is_error);
    CHECK(answer.text.starts_with("Execution timed out after 1000ms.\n{\"stdout\":\"early\""));
}

TEST_CASE_FIXTURE(fixture, "the gate sees the tool, the context and the clamped timeout") {
    tools::context call_context{"b"};
    call_context.intent = "look";
    call_context.workflow_state = "draft";
    call_context.approval_token = "token";
    for (const auto& [argument, timeout] : {std::pair{"null", 30'000},
                                            {"-1", 1000},
                                            {"2500.4", 2500},
                                            {"1e300", 120'000},
                                            {"\"5000\"", 5000},
                                            {"\"\"", 30'000}}) {
        CHECK(
            bash(std::string{R"({"command": "ls", "timeout_ms": )"} + argument + '}', call_context)
                .text.starts_with(
                    R"({"stdout":"","stderr":"not you","exitCode":126,"refused":"blocked","hint":"Nothing was run.)"));
        CHECK(gate->last.timeout.count() == timeout);
    }
    CHECK(join(std::array{gate->last.tool, gate->last.intent, gate->last.workflow_state, gate->last.approval_token}) ==
          "bash_execute, look, draft, token");
}

TEST_CASE_FIXTURE(fixture, "bad arguments get a message to act on, and start nothing") {
    for (const auto& [arguments, cause] :
         {std::pair{"{}", "'command' is required"},
          {"", "'command' is required"},
          {"[]", "must be a JSON object"},
          {R"({"command": "ls")", "not valid JSON"},
          {R"({"command": " "})", "is empty"},
          {R"({"command": ["ls"]})", "'command' must be a string; it was given as array"},
          {R"({"command": "ls", "timeout_ms": "5s"})", "must be a number, with no unit"},
          {R"({"command": "ls", "command": "pwd"})", "the key 'command' is given twice"},
          {R"({"command": "ls", "tenant": "b"})", "no property 'tenant'. The properties are: command, timeout_ms."},
          {R"({"command": "a\u0000"})", "NUL"}}) {
        const auto answer = bash(arguments);
        CHECK(answer.is_error);
        CHECK_HAS(answer.text, cause);
    }
    CHECK(env.runner.stats().containers_started == 0);
}

TEST_CASE("a template's long timeout is the default and the limit, and the result keeps the bytes") {
    fixture local{test_options(), reused("").timeout(10min)};
    const auto answer = local.bash(R"({"command": "printf '1\\r\\e[1m2'"})");
    CHECK(local.gate->last.timeout == 10min);
    CHECK(answer.structured.value().at("stdout") == "2");
    CHECK(answer.run.value().out.data == "1\r\x1b[1m2");
    local.bash(R"({"command": "true", "timeout_ms": 1e9})");
    CHECK(local.gate->last.timeout == 10min);
}

TEST_CASE("it says when a command ran out of memory, or unsandboxed") {
    const auto starved =
        fixture{test_options(), fresh("").memory(32UL << 20U)}.bash(R"({"command": "tail /dev/zero"})");
    CHECK_HAS(starved.text, R"("outOfMemory":true,"warning":"The command ran out)");
    auto settings = test_options();
    settings.engine = engine_kind::host;
    settings.allow_unsandboxed = true;
    CHECK_HAS(fixture{settings}.bash(R"({"command": "true"})").text, R"("unsandboxed":true,"warning":"UNSANDBOXED)");
}

TEST_CASE("a cancelled call completes once its command has stopped") {
    const folder work;
    fixture local{test_options(), reused("").workspace(work.path())};
    asio::cancellation_signal signal;
    std::optional<tools::answer> received;
    local.registry.async_call(
        "bash_execute", R"({"command": "echo so far; touch up; sleep 60"})", {},
        asio::bind_cancellation_slot(signal.slot(), [&](error_code error, const tools::answer& answer) {
            CHECK(error == asio::error::operation_aborted);
            received = answer;
        }));
    local.env.until_exists(work / "up");
    signal.emit(asio::cancellation_type::partial);
    local.env.until([&] { return received.has_value(); });
    CHECK_HAS(received->text, "so far");
    CHECK(local.env.runner.stats().running == 0);
}

TEST_CASE_FIXTURE(fixture, "the registry holds the user's tools too, and describes them in each form") {
    const json::object schema{{"type", "object"}};
    registry.add({"shout", "Shouts.", schema, shout});
    CHECK(call_tool(env, registry, "shout", R"({"text": "hi"})", tools::context{"a"}).text ==
          R"({"to":"a","text":"hi"})");
    CHECK(call_tool(env, registry, "shout", "{}").is_error);
    CHECK(call_tool(env, registry, "shoot", "{}").text ==
          "There is no tool 'shoot'. The tools are: bash_execute, shout.");
    for (const char* name : {"shout", "", "a b"}) {
        CHECK_THROWS_AS(registry.add({name, "", schema, shout}), std::invalid_argument);
    }

    const auto second = [&](tools::format api) { return json::serialize(registry.definitions(api).at(1)); };
    const std::string named = R"({"name":"shout","description":"Shouts.",)";
    const auto function = named + R"("parameters":{"type":"object"},"strict":false)";
    CHECK(second(tools::format::openai_chat) == R"({"type":"function","function":)" + function + "}}");
    CHECK(second(tools::format::openai_responses) == function + R"(,"type":"function"})");
    CHECK(second(tools::format::anthropic) == named + R"("input_schema":{"type":"object"}})");
    CHECK(second(tools::format::mcp) == named + R"("inputSchema":{"type":"object"}})");
}
