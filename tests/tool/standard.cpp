#include "base/json.hpp"
#include "testing/toolbox.hpp"

#include <cofferdam/approvals.hpp>
#include <cofferdam/rules.hpp>
#include <cofferdam/sqlite_store.hpp>
#include <cofferdam/workspaces.hpp>

using namespace testing;

namespace {

struct fixture {
    explicit fixture(options settings = test_options(), std::shared_ptr<policy::gate> gate = policy::allow_all())
        : env(std::move(settings), std::move(gate)) {}

    void offer(request prototype, bool persistent) {
        tools::options config;
        config.budget = 512;
        config.persistent_shell = persistent;
        registry.add(tools::standard(env.runner, std::move(prototype), config));
    }

    std::string text(std::string name, std::string_view arguments, const std::string& tenant = "a") {
        auto answer = call_tool(env, registry, std::move(name), arguments, tools::context{tenant});
        // Only a sandbox's answers have this.
        if (answer.structured && answer.structured->erase("relativeTo") != 0) {
            answer = tools::answer::of(*answer.structured);
        }
        return (answer.is_error ? "error: " : "") + answer.text;
    }
    std::string bash(const std::string& command, const std::string& tenant = "a") {
        return text("bash_execute", R"({"command": ")" + command + "\"}", tenant);
    }

    folder work;
    rig env;
    tools::registry registry{env.context.get_executor()};
};

} // namespace

TEST_CASE_FIXTURE(fixture, "files are written, edited exactly and read") {
    SUBCASE("each call by itself") {
        offer(reused("").workspace(work.path()), false);
    }
    SUBCASE("in a sandbox") {
        offer(fresh("").workspace(work.path()), true);
    }
    CHECK_HAS(text("write_file", R"({"path": "d/f", "content": "a.b aaa\r\n"})"), R"({"bytesWritten":9,)");
    const auto edit = [&](const std::string& rest) { return text("edit_file", R"({"path": "d/f", )" + rest + '}'); };
    CHECK_HAS(edit(R"("old_string": "aa", "new_string": "")"), "d/f': the text to replace is in the file more");
    CHECK_HAS(edit(R"("old_string": "a.a", "new_string": "")"), "is not in the file");
    CHECK_HAS(edit(R"("old_string": "", "new_string": "x")"), "is empty");
    CHECK_HAS(edit(R"("old_string": "a", "new_string": "x", "replace_all": "yes")"), "must be true or false");
    CHECK(edit(R"("old_string": ".b", "new_string": "$&")") == R"({"replacements":1})");
    CHECK(edit(R"("old_string": "a", "new_string": "ab", "replace_all": true)") == R"({"replacements":4})");
    CHECK(work.read("d/f") == "ab$& ababab\r\n");
    CHECK(text("read_file", R"({"path": "d/f", "offset": 2, "length": 5})") ==
          R"({"content":"$& ab","size":13,"nextOffset":7})");
    CHECK(text("read_file", R"({"path": "~/gone"})") ==
          "error: read_file '/home/agent/gone': No such file or directory.");
    CHECK_HAS(text("read_file", R"({"path": "d/f", "offset": -1})"), "must be 0 or more");
    work.write("binary", "\xff");
    CHECK_HAS(text("read_file", R"({"path": "binary"})"), R"("notUtf8":true)");
}

TEST_CASE_FIXTURE(fixture, "a long file comes in parts that fit the budget and split no character") {
    offer(reused("").workspace(work.path()), false);
    std::string whole;
    for (int i = 0; i < 400; ++i) {
        whole += "é\"😀\n" + std::to_string(i);
    }
    work.write("f", whole);
    std::string read;
    for (boost::json::value next = 0; !next.is_null();) {
        const auto answer =
            call_tool(env, registry, "read_file", R"({"path": "f", "offset": )" + std::to_string(read.size()) + '}');
        CHECK(answer.text.size() < 512 + 50);
        read += text_of(answer.structured.value().at("content"));
        next = member(*answer.structured, "nextOffset");
        REQUIRE((next.is_null() || next == read.size()));
    }
    CHECK(read == whole);
}

TEST_CASE_FIXTURE(fixture, "edits that are sent at once all take effect") {
    int calls = 0;
    const auto send = [&](const std::string& name, const std::string& arguments) {
        ++calls;
        registry.async_call(name, arguments, {}, [&](error_code, const tools::answer& answer) {
            CHECK_MESSAGE(!answer.is_error, answer.text);
            --calls;
        });
    };
    SUBCASE("from several containers") {
        const auto prototype = reused("").workspace(work.path());
        offer(prototype, false);
        env.prewarm(prototype, 4);
        env.run_stdout(request::script("echo abcdefgh >f; head -c 9M /dev/zero >>f").workspace(work.path()));
    }
    SUBCASE("in a sandbox, after the command before them") {
        offer(fresh("").workspace(work.path()), true);
        send("bash_execute", R"({"command": "sleep .3; echo abcdefgh >f"})");
    }
    for (const char letter : std::string_view{"abcdefgh"}) {
        send("edit_file", std::string{R"({"path": "f", "new_string": "-", "old_string": ")"} + letter + "\"}");
    }
    env.until([&] { return calls == 0; });
    CHECK(work.read("f").substr(0, 8) == "--------");
}

TEST_CASE_FIXTURE(fixture, "a write that cannot last is an error") {
    offer(reused("").workspace(work.path()), false);
    CHECK_HAS(text("write_file", R"({"path": "/tmp/f", "content": ""})"), "error: The change is lost");
}

TEST_CASE("the file tools go through the gate, and a token is bound to the content") {
    auto settings = test_options();
    const auto approvals = settings.policy.approvals = std::make_shared<policy::approvals>();
    fixture local{settings, policy::rules::parse(R"({"default": "block", "rules": [
        {"prefix": "write_file", "decision": "require_approval"}]})")};
    local.offer(fresh("").workspace(local.work.path()), true);
    CHECK_HAS(local.text("read_file", R"({"path": "f"})"), "error: Refused: blocked by policy");
    CHECK_HAS(local.text("edit_file", R"({"path": "f", "old_string": "a", "new_string": ""})"), "Refused");
    const auto* write = R"({"path": "f", "content": "a"})";
    const auto refusal = call_tool(local.env, local.registry, "write_file", write);
    CHECK(local.env.runner.stats().containers_started == 0);
    tools::context call_context;
    call_context.approval_token = approvals->issue(text_of(refusal.structured.value().at("approvalId")));
    CHECK(
        call_tool(local.env, local.registry, "write_file", R"({"path": "f", "content": "b"})", call_context).is_error);
    CHECK_FALSE(call_tool(local.env, local.registry, "write_file", write, call_context).is_error);
    CHECK(local.work.read("f") == "a");
}

TEST_CASE_FIXTURE(fixture, "each tenant has a persistent shell, whose changes are stored after each call") {
    const auto files =
        std::make_shared<workspaces>(env.context.get_executor(), open_sqlite_store(work / "db"), work / "f");
    offer(fresh("").stored_workspace(files).env("A", "0"), true);
    bash("A=1; touch made; cd /tmp");
    text("write_file", R"({"path": "written", "content": ""})");
    CHECK(env.get<workspace_report>(files->async_list("a", "")).files.size() == 2);
    CHECK_HAS(text("bash_execute", R"({"command": "sleep 60", "timeout_ms": 1})"), "timed out after 1000ms.");
    CHECK_HAS(bash("echo $A $PWD"), "1 /tmp");

    output_of("docker kill " + own_containers());
    CHECK_HAS(bash("true"), "error: Execution failed: the sandbox is lost");
    CHECK_HAS(bash("echo $A *"), "0 made written");
    CHECK_HAS(bash("echo $A *", "b"), "0 *");
}

TEST_CASE_FIXTURE(fixture, "calls without a tenant share no shell and no file") {
    offer(fresh(""), true);
    CHECK_HAS(bash("A=secret; touch /tmp/secret", ""), "the call has no tenant");
    CHECK_HAS(bash("echo [$A] /tmp/*", ""), "[] /tmp/*");
}
