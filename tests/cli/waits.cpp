// Waits for a stored workspace, the store and the audit log.

#include "testing/shell.hpp"

using namespace testing;

TEST_CASE("a wait for a workspace, or for another writer of the store, is announced") {
    CHECK(output_of(R"sh(set -e; mkdir in; touch in/f; mkfifo lines sql
        cofferdam batch --store db --tenant a <lines >results 2>/dev/null & exec 3>lines
        echo '{"sandbox": "s", "script": ":"}' >&3; eventually test -s results
        cofferdam workspace import --store db --tenant a in 2>import >/dev/null 3>&- &
        cofferdam run --store db --tenant a -c : 2>run 3>&- &
        for log in import run; do eventually grep -q "waiting for the workspace of 'a'" $log; done
        exec 3>&-; wait

        sqlite3 db <sql >locked & exec 3>sql
        echo 'BEGIN IMMEDIATE; SELECT 1;' >&3; eventually test -s locked
        cofferdam workspace import --store db --tenant b in 2>import 3>&- &
        eventually grep -q 'to which another process is writing' import
        exec 3>&-; wait)sh") == "1 created, 0 modified, 0 deleted\n");
}

TEST_CASE("a batch's lines for a busy workspace keep their order, and take no job from other tenants") {
    CHECK(output_of(R"sh(set -e; mkdir -m 777 gate; mkfifo lines
        cofferdam batch --store db --jobs 2 --mount gate:/gate <lines >results 2>/dev/null & exec 3>lines
        cat >&3 <<'END'
{"id": 1, "tenant": "a", "script": "until [ -e /gate/open ]; do sleep .05; done; echo 1 >f"}
{"id": 2, "tenant": "a", "script": "echo 2 >>f"}
{"id": 3, "tenant": "a", "sandbox": "s", "script": "echo 3 >>f"}
{"id": 4, "sandbox": "s", "close": true}
{"id": 5, "tenant": "a", "script": "xargs <f"}
{"id": 6, "tenant": "b", "script": "true"}
END
        eventually test -s results; touch gate/open; exec 3>&-; wait
        jq -j '.id, .stdout' results)sh") == "6123451 2 3\n");
}

TEST_CASE("a reader's lock on the audit log stops no run, and loses no record") {
    CHECK(output_of(R"(set -e; exec 5>>log; flock --shared 5
        printf '{"script": ":"}\n%.0s' {1..20} | timeout 60 cofferdam batch --isolation reuse --audit-log log 5>&- >/dev/null
        jq -r .event log | sort | uniq -c | xargs)") == "20 decision 20 outcome\n");
}

TEST_CASE("an audit log that is a pipe with no reader fails the run") {
    const auto done = shell("mkfifo log; timeout 60 cofferdam run --audit-log log -c 'echo ran'");
    CHECK(done.code == 125);
    CHECK_HAS(done.err, "the audit log cannot be written");
}
