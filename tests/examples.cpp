#include "testing/shell.hpp"

using namespace testing;

TEST_CASE("hello") {
    CHECK(output_of("example_hello") == "42\n");
}

TEST_CASE("the README shows hello as it is") {
    output_of("cd '" SOURCE_FOLDER R"('; sed -n '/^```cpp/,/^```$/{/^```/!p}' README.md | diff - examples/hello.cpp)");
}

TEST_CASE("fan_out") {
    CHECK(output_of("example_fan_out").starts_with("1000 of 1000 correct"));
}

TEST_CASE("deadline_scheduler") {
    CHECK(output_of("example_deadline_scheduler") == "50 10 20 30 \n");
}

TEST_CASE("foreign_coroutine") {
    CHECK(output_of("example_foreign_coroutine") == "NOT ASIO\n");
}

TEST_CASE("http_stream streams a run, and cancels it when the client leaves") {
    const auto log = output_of(R"(set -e
        example_http_stream >log & server=$!
        trap 'kill $server 2>/dev/null || :' EXIT
        eventually test -s log
        post() {
            exec 3<>/dev/tcp/127.0.0.1/$(head -n 1 log)
            printf 'POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s' ${#1} "$1" >&3
        }
        post 'echo whole'; cat <&3
        post 'echo early; sleep 600'; grep -q early <&3; exec 3<&-
        eventually grep -q 'run 2' log
        kill $server; wait $server; none_left $server; cat log)");
    CHECK_HAS(log, "\r\n6\r\nwhole\n\r\n9\r\n[exited]\n\r\n0\r\n\r\n");
    CHECK_HAS(log, "run 1: exited\nrun 2: cancelled\n");
}

TEST_CASE("agent finds its files after a restart without the folder") {
    CHECK(output_of("example_agent . '" SOURCE_FOLDER
                    "/policies/sample.json' | sed 's/,\"hint\":\"Nothing was run[^\"]*\"//'") ==
          R"({"stdout":"","stderr":"","exitCode":0}
{"stdout":"numbers.json\ntools","stderr":"","exitCode":0}
{"stdout":"","stderr":"blocked by policy: 'sudo': commands run without privileges","exitCode":126,"refused":"blocked"}
restarted, without the folder
{"stdout":"42","stderr":"","exitCode":0}
)");
}

TEST_CASE("fix_and_retest edits a served file until its test passes") {
    CHECK(output_of("example_fix_and_retest") ==
          "expected 42, got 13\nexpected 42, got 36\npassed\nthe server has answered 3 requests\n");
}

TEST_CASE("rollouts diverge, and leave the prepared workspace as it was") {
    std::string expected;
    for (int i = 1; i <= 16; ++i) {
        expected += "rollout-" + std::to_string(i) + ": " + std::to_string(5050 * i) + '\n';
    }
    CHECK(output_of("example_rollouts .") == expected + "prepared: numbers\n");
}

TEST_CASE("api_bridge calls its application as each tenant") {
    CHECK(output_of("example_api_bridge") == "acme has 3 open orders\n403\nglobex has 5 open orders\n403\n");
}

TEST_CASE("task_rollouts sets a task's image up as root, and rolls its snapshot out twice") {
    CHECK(
        output_of("name=cofferdam-test:" + cofferdam::random_name() + R"(; trap 'docker rmi $name-ready $name >&2' EXIT
        ')" SOURCE_FOLDER R"(/examples/task_image/prepare.sh' $name packages &&
        example_task_rollouts $name packages $name-ready)") == R"(root in /testbed with /opt/testbed/bin/python
before the patch: FAILED (failures=1)
after the patch: OK
first.py test_prices.py
FAILED (errors=1)
prices.py second.py test_prices.py
OK
)");
}

TEST_CASE("quota_scheduler holds a tenant back for its CPU time, and another for its rate") {
    CHECK(output_of("example_quota_scheduler") ==
          "greedy: timed_out\nmodest: exited\nmodest: exited\nmodest: exited\nmodest: exited\ngreedy: exited\n");
}

TEST_CASE("tree_search finds the three edits that a repository needs") {
    CHECK(output_of("COFFERDAM_PROGRAM=$(type -P cofferdam) '" SOURCE_FOLDER "/build/python/bin/python' '" SOURCE_FOLDER
                    "/examples/tree_search.py'") == R"(depth 1: the best of 5 forks passes 1 of 3 tests
depth 2: the best of 10 forks passes 2 of 3 tests
depth 3: the best of 10 forks passes 3 of 3 tests
Add stats
divide exactly
sort the values
subtract the least
)");
}
