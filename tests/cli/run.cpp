#include "testing/shell.hpp"

using namespace testing;

namespace {

shell_result run(const std::string& arguments, const std::string& input = {}) {
    return shell("cofferdam run --engine $ENGINE " + arguments, input);
}

} // namespace

TEST_CASE("run passes stdin, both streams and the exit code through") {
    const auto done = run("-c 'tr a-z A-Z; echo oops >&2; exit 42'", "some input");
    CHECK(done.out == "SOME INPUT");
    CHECK(done.err == "oops\n");
    CHECK(done.code == 42);
    CHECK(run("-- readlink /proc/self/fd/0 </dev/null").out == "/dev/null\n");
}

TEST_CASE("arguments after -- and values of options are taken as typed") {
    CHECK(run("-- printf '<%s>' '[a,b]' '' --json -- -c").out == "<[a,b]><><--json><--><-c>");
    CHECK(run(R"(-e 'A=[x,y]=z' -e B= -c '[ "$A$B" = "[x,y]=z" ]')").code == 0);
    CHECK(run("-c ''").code == 0);
}

TEST_CASE("run streams, and caps nothing") {
    CHECK(output_of(R"(
        coproc cofferdam run --engine $ENGINE -c 'echo ready; read -r line; echo "got $line"'
        exec 3<&"${COPROC[0]}"
        read -r -t 60 first <&3 && echo "$first" >&"${COPROC[1]}" && cat <&3)") == "got ready\n");
    CHECK(run("-c 'head -c 30M /dev/zero' | wc -c").out == "31457280\n");
}

TEST_CASE("the program's own endings have their own exit codes and messages") {
    const auto late = run("--timeout 300ms -c 'echo partial; sleep 600'");
    CHECK(late.code == 124);
    CHECK(late.out == "partial\n");
    CHECK_HAS(late.err, "timed out after 300 ms");
    const auto out_of_memory = run("--memory 32m -- tail /dev/zero");
    CHECK(out_of_memory.code == 137);
    CHECK_HAS(out_of_memory.err, "out of memory");
    for (const auto& [arguments, cause] : {std::pair{"--workspace /not/there -c true", "/not/there"},
                                           {"--timeout soon -c true", "'soon' is not a duration"},
                                           {"--isolation maybe -c true", "fresh, reuse"},
                                           {"--engine host -c true", "--allow-unsandboxed"},
                                           {"-c true -- true", "either -c SCRIPT or"},
                                           {"", "either -c SCRIPT or"}}) {
        const auto done = run(arguments);
        CHECK(done.code == 125);
        CHECK_HAS(done.err, cause);
    }
}

TEST_CASE("--json prints one result") {
    const auto done = run("--json --output-limit 4 -c 'cat; exit 2'", "abcdefgh");
    CHECK(done.code == 2);
    CHECK(done.out.starts_with(
        R"({"status":"exited","succeeded":false,"exit_code":2,"signal":null,"stdout":"abgh","stdout_bytes":8,)"));
}

TEST_CASE("Ctrl-C and a closed stdout clean up") {
    // With job control the signal goes to the whole process group, as a terminal's does.
    CHECK(output_of(R"(set -m
        cofferdam run --engine $ENGINE -c 'echo up; sleep 600' >out & host=$!
        eventually test -s out; kill -INT -- -$host; wait $host; echo $?; none_left $host)") == "130\n");
    CHECK(output_of(R"(mkfifo out
        cofferdam run --engine $ENGINE -- yes >out & host=$!
        head -n 1 out; wait $host; echo $?; none_left $host)") == "y\n141\n");
}
