#include "testing/shell.hpp"

using namespace testing;

namespace {

/// Each result through `filter`, a line each.
std::string answers(const std::string& options, const std::string& filter, const std::string& lines) {
    const auto done =
        shell("set -o pipefail; cofferdam batch --engine $ENGINE " + options + " | jq -c '" + filter + "'", lines);
    CHECK_MESSAGE(done.code == 0, done.err);
    return done.out;
}

} // namespace

TEST_CASE("a shell keeps its state through syntax errors, heredocs, stdin and background output") {
    CHECK(answers("", R"([.exit_code, .stdout, (.warning // "" | contains("shell"))])", R"j(
{"sandbox": "a", "shell": "main", "script": "cd /tmp; A=1; f() { echo f$A; }"}
{"sandbox": "a", "shell": "main", "script": "echo 'a"}
{"sandbox": "a", "shell": "main", "script": "fi"}
{"sandbox": "a", "shell": "main", "script": "echo $(fi)"}
{"sandbox": "a", "shell": "main", "script": "pwd; f # note"}
{"sandbox": "a", "shell": "main", "script": "cat <<E\nhi\nE"}
{"sandbox": "a", "shell": "main", "script": "read x; echo $?"}
{"sandbox": "a", "shell": "main", "script": "(sleep 1; echo OLD) &"}
{"sandbox": "a", "shell": "main", "script": "sleep 2; echo NEW"}
{"sandbox": "a", "shell": "main", "script": "set -e; false; echo AFTER"}
{"sandbox": "a", "shell": "main", "script": "echo ok$A"}
)j") == R"([0,"",false]
[2,"",false]
[2,"",false]
[1,"",false]
[0,"/tmp\nf1\n",false]
[0,"hi\n",false]
[0,"1\n",false]
[0,"",false]
[0,"NEW\n",false]
[1,"",true]
[0,"ok\n",false]
)");
}

TEST_CASE("a timeout ends its own processes only, and orphans are reaped") {
    CHECK(answers("", "[.status, .stdout + .stderr]", R"j(
{"sandbox": "a", "script": "sleep 77 >/dev/null 2>&1 &"}
{"sandbox": "a", "script": "setsid sleep 88 & sleep 88", "timeout_ms": 1000}
{"sandbox": "a", "script": "pgrep -cxf 'sleep 77'; pgrep -cxf 'sleep 88'"}
{"sandbox": "a", "script": "for i in $(seq 300); do (true &); sleep .002; done; echo ok"}
)j") == R"(["exited",""]
["timed_out",""]
["exited","1\n0\n"]
["exited","ok\n"]
)");
}

TEST_CASE("sandboxes work side by side, and each takes its lines in order") {
    CHECK(answers("--jobs 2 --workspace . --env V=v", ".stdout", R"(
{"sandbox": "a", "script": "until [ -e go ]; do sleep .01; done; echo a >/tmp/f"}
{"sandbox": "a", "script": "cat /tmp/f; echo $V"}
{"sandbox": "b", "script": "ls /tmp; echo b"}
{"sandbox": "b", "script": "touch go"}
)")
              .starts_with("\"b\\n\"\n"));
    CHECK(answers("--jobs 1 --env V=v", ".stdout", R"(
{"sandbox": "a", "script": "echo a >/tmp/f"}
{"sandbox": "b", "script": "ls /tmp"}
{"script": "echo alone"}
{"sandbox": "a", "script": "cat /tmp/f; echo $V"}
)") == "\"\"\n\"\"\n\"alone\\n\"\n\"a\\nv\\n\"\n");
}

TEST_CASE("closing syncs and frees the name, and so does the end of the input") {
    const auto done = shell(R"(set -e
        cofferdam batch --engine $ENGINE --jobs 1 --store db --tenant t | jq -c '.error // .sync.created // .stdout'
        cofferdam workspace list --store db --tenant t | cut -f 3)",
                            R"(
{"sandbox": "a", "script": "touch one /tmp/x"}
{"script": "true"}
{"sandbox": "a", "close": true}
{"sandbox": "a", "script": "touch two; ls /tmp"}
)");
    CHECK(done.out == R"(""
"line 3: the sandbox 'a' has the workspace of 't'; use it, or close it"
["one"]
""
one
two
)");
}

TEST_CASE("mistakes are named, and stop nothing") {
    const auto log = answers("--jobs 1 --max-sandboxes 1", ".error", R"(
{"shell": "main", "script": "true"}
{"sandbox": "", "script": "true"}
{"sandbox": "a", "close": true}
{"sandbox": "a", "close": true, "script": "true"}
{"sandbox": "a", "script": "true"}
{"sandbox": "a", "script": "true", "tenant": "other"}
{"sandbox": "b", "script": "true"}
)");
    for (const char* cause : {"2: a shell is for the commands of a sandbox", "3: sandbox must be a name",
                              "4: there is no open sandbox 'a'", "5: a line that closes", "\nnull\n",
                              "7: the sandbox was opened with another tenant", "8: there is room for 1"}) {
        CHECK_HAS(log, cause);
    }
}

TEST_CASE("a mistyped workspace can be put right, and nothing runs without it meanwhile") {
    CHECK(answers("--trust-requests", ".sandboxed", R"(
{"sandbox": "a", "script": "true", "workspace": "/no/such"}
{"sandbox": "a", "script": "true"}
{"sandbox": "a", "script": "true", "workspace": "."}
)") == "false\nfalse\ntrue\n");
}

TEST_CASE("a line that is refused does not change its sandbox's workspace") {
    CHECK(answers("--trust-requests", ".sandboxed", R"(
{"sandbox": "a", "script": "true", "workspace": "/no/such"}
{"sandbox": "a", "script": "true", "workspace": ".", "memory": "100m"}
{"sandbox": "a", "script": "true"}
)") == "false\nfalse\nfalse\n");
}

TEST_CASE("a shell has the sandbox's variables whose names it could not set itself") {
    CHECK(answers("--env a.b=1", ".error // .stdout", R"(
{"sandbox": "a", "shell": "main", "script": "printenv a.b"}
{"sandbox": "a", "shell": "main", "script": "true", "env": {"c.d": "2"}}
)") == R"("1\n"
"line 3: the env name 'c.d' is not one that a shell can set"
)");
}

TEST_CASE("a lost sandbox stays lost until it is closed") {
    CHECK(output_of(R"(set -e
        coproc cofferdam batch --engine $ENGINE
        ask() { echo "{\"sandbox\": \"a\", $1}" >&"${COPROC[1]}"; read -r -t 60 line <&"${COPROC[0]}"; jq -r '.error_code // .status' <<<"$line"; }
        ask '"script": "true"'; end_container $(containers_of $(pgrep -P $COPROC_PID -x cofferdam || echo $COPROC_PID)) >/dev/null
        ask '"script": "true"'; ask '"script": "true"'; ask '"close": true'; ask '"script": "true"'
        host=$COPROC_PID; eval "exec ${COPROC[1]}>&-"; wait $host)") ==
          "exited\nsandbox_lost\nsandbox_lost\nexited\nexited\n");
}
