#include "testing/toolbox.hpp"

#include <boost/json/serialize.hpp>

using namespace testing;
namespace json = boost::json;

namespace {

/// Blocks the tenant "b", and keeps what it was last asked.
class recording_gate final : public policy::gate {
public:
    asio::awaitable<policy::decision> decide(const request& asked) override {
        last = asked.values();
        co_return last.tenant == "b" ? policy::decision::block("not you") : policy::decision::allow();
    }

    request::settings last;
};

struct fixture {
    explicit fixture(options settings = test_options(), request model = reused("")) : box(std::move(settings), gate) {
        all.add(tools::bash_execute(box.runner, std::move(model)));
    }

    tools::answer bash(std::string_view arguments, tools::context known = {}) {
        return call(box, all, "bash_execute", arguments, std::move(known));
    }

    std::shared_ptr<recording_gate> gate = std::make_shared<recording_gate>();
    rig box;
    tools::registry all{box.context.get_executor()};
};

asio::awaitable<tools::answer> shout(json::object arguments, tools::context known) {
    co_return tools::answer::of({{"to", known.tenant}, {"text", arguments.at("text")}});
}

asio::awaitable<void> call_inline(const tools::registry& all) {
    const auto answer =
        co_await all.async_call("bash_execute", R"({"command": "echo a rather long string, on the heap"})",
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
    box.await(call_inline(all));
}

TEST_CASE_FIXTURE(fixture, "a timeout is a tool error, with the output so far") {
    const auto answer = bash(R"({"command": "echo early; sleep 60", "timeout_ms": 5})");
    CHECK(answer.is_error);
    CHECK(answer.text.starts_with("Execution timed out after 1000ms.\n{\"stdout\":\"early\""));
}

TEST_CASE_FIXTURE(fixture, "the gate sees the tool, the context and the clamped timeout") {
    tools::context known{"b"};
    known.intent = "look";
    known.workflow_state = "draft";
    known.approval_token = "token";
    for (const auto& [given, timeout] :
         {std::pair{"null", 30'000}, {"-1", 1000}, {"2500.4", 2500}, {"1e300", 120'000}}) {
        CHECK(bash(std::string{R"({"command": "ls", "timeout_ms": )"} + given + '}', known).text ==
              R"({"stdout":"","stderr":"not you","exitCode":126,"refused":"blocked"})");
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
          {R"({"command": "ls", "timeout_ms": "5000"})", "must be a number, without quotes"},
          {R"({"command": "ls", "tenant": "b"})", "no property 'tenant'. The properties are: command, timeout_ms."},
          {R"({"command": "a\u0000"})", "NUL"}}) {
        const auto answer = bash(arguments);
        CHECK(answer.is_error);
        CHECK_HAS(answer.text, cause);
    }
    CHECK(box.runner.stats().containers_started == 0);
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
    fixture here{test_options(), reused("").workspace(work.path())};
    asio::cancellation_signal signal;
    std::optional<tools::answer> got;
    here.all.async_call("bash_execute", R"({"command": "echo so far; touch up; sleep 60"})", {},
                        asio::bind_cancellation_slot(signal.slot(), [&](error_code error, const tools::answer& given) {
                            CHECK(error == asio::error::operation_aborted);
                            got = given;
                        }));
    here.box.until_exists(work / "up");
    signal.emit(asio::cancellation_type::partial);
    here.box.until([&] { return got.has_value(); });
    CHECK_HAS(got->text, "so far");
    CHECK(here.box.runner.stats().running == 0);
}

TEST_CASE_FIXTURE(fixture, "the registry holds the user's tools too, and describes them in each form") {
    const json::object schema{{"type", "object"}};
    all.add({"shout", "Shouts.", schema, shout});
    CHECK(call(box, all, "shout", R"({"text": "hi"})", tools::context{"a"}).text == R"({"to":"a","text":"hi"})");
    CHECK(call(box, all, "shout", "{}").is_error);
    CHECK(call(box, all, "shoot", "{}").text == "There is no tool 'shoot'. The tools are: bash_execute, shout.");
    for (const char* name : {"shout", "", "a b"}) {
        CHECK_THROWS_AS(all.add({name, "", schema, shout}), std::invalid_argument);
    }

    const auto second = [&](tools::format form) { return json::serialize(all.definitions(form).at(1)); };
    const std::string named = R"({"name":"shout","description":"Shouts.",)";
    const auto function = named + R"("parameters":{"type":"object"},"strict":false)";
    CHECK(second(tools::format::openai_chat) == R"({"type":"function","function":)" + function + "}}");
    CHECK(second(tools::format::openai_responses) == function + R"(,"type":"function"})");
    CHECK(second(tools::format::anthropic) == named + R"("input_schema":{"type":"object"}})");
    CHECK(second(tools::format::mcp) == named + R"("inputSchema":{"type":"object"}})");
}
