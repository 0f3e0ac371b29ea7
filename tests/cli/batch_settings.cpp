#include "testing/server.hpp"

using namespace testing;

namespace {

/// Runs the lines in order, after the script `before` and before the script `after`. Returns each result's error, or
/// else what `filter` makes of it, as raw text on a line of its own.
std::string results_of(const std::string& options, const std::string& lines,
                       const std::string& filter = R"(.stdout | rtrimstr("\n"))", const std::string& before = ":",
                       const std::string& after = ":") {
    const auto done = shell("set -eo pipefail; " + before + "; cofferdam batch --engine $ENGINE --jobs 1 " + options +
                                " | jq -rc '.error // (" + filter + ")'; " + after,
                            lines.substr(1));
    CHECK_MESSAGE(done.code == 0, done.err);
    return '\n' + done.out;
}

} // namespace

TEST_CASE("a line narrows its container, and widens it only under --trust-requests") {
    const std::string lines = R"(
{"script": "df -k --output=size /tmp | tail -1 | xargs; ulimit -f", "scratch_size": "1m", "file_size": 4096}
{"script": "cp /bin/true /tmp; /tmp/true; echo $?; touch a; echo $?", "scratch_noexec": true, "read_only": true}
{"script": "ulimit -f", "file_size": "none"}
{"script": "pwd", "workspace_mount": "/elsewhere"}
)";
    const std::string narrowed = "\n1024\n4\n126\n1\n";
    CHECK(results_of("--workspace . --file-size 1g", lines) ==
          narrowed + "line 3: file_size asks for more than the command line's options allow, which needs "
                     "--trust-requests\nline 4: workspace_mount asks for more than the command line's options allow, "
                     "which needs --trust-requests\n");
    CHECK(results_of("--workspace . --trust-requests", lines) == narrowed + "unlimited\n/elsewhere\n");
}

TEST_CASE("a line writes, collects and copies files") {
    CHECK(results_of("--trust-requests", R"(
{"script": "cat a in/f >t", "files": {"a": "é"}, "files_base64": {"b": "/wA="}, "collect": ["t", "b", "no"], "copy_in": [{"from": "src", "to": "in"}]}
{"sandbox": "s", "script": "cp a b", "files": {"a": "kept"}}
{"sandbox": "s", "script": "true", "collect": ["b"], "copy_out": [{"from": "b", "to": "out"}]}
)",
                     "[.files.t // .files.b, .files_base64, .warning != null]", "mkdir src; printf host >src/f",
                     "cat out/b") == R"(
["éhost",{"b":"/wA="},true]
[null,null,false]
["kept",null,false]
kept)");
}

TEST_CASE("a line narrows the API that the options give") {
    const server api;
    const std::string script = R"("script": "for p in a b; do curl -sf -H \"Authorization: Bearer )"
                               R"($COFFERDAM_API_TOKEN\" $COFFERDAM_API_URL/v1/$p; done")";
    CHECK(results_of("--api-path /v1 --api-bridge " + api.url,
                     "\n{" + script + "}\n{" + script + R"(, "api_path": ["/v1/b"]})" + "\n" +
                         R"({"script": "echo ${COFFERDAM_API_URL-none}", "api_bridge": "none"})") ==
          "\nGET /v1/a\nGET /v1/b\nGET /v1/b\nnone\n");
}

TEST_CASE("the line that opens a sandbox sets its container, and a later line may only repeat that") {
    CHECK(results_of("--trust-requests", R"(
{"sandbox": "a", "script": "ulimit -f", "file_size": "2g", "read_only": true, "workspace": "/no/such"}
{"sandbox": "a", "script": "ulimit -f; touch a; echo $?", "workspace": "."}
{"sandbox": "a", "script": "ulimit -f", "file_size": 2147483648, "memory": "512m"}
{"sandbox": "a", "script": "ulimit -f", "file_size": "1g"}
{"sandbox": "a", "script": "touch a", "read_only": false}
{"sandbox": "a", "close": true}
{"sandbox": "a", "script": "ulimit -f"}
)")
              .ends_with(R"(
2097152
1
2097152
line 4: the sandbox was opened with another file_size
line 5: the sandbox was opened with another read_only

unlimited
)"));
}

TEST_CASE("each command of a sandbox has its own output limit, even if that is the library's default") {
    CHECK(results_of("--output-limit 2m", R"(
{"sandbox": "a", "script": "yes | head -c 3M", "output_limit": 10}
{"sandbox": "a", "script": "yes | head -c 3M"}
{"sandbox": "a", "script": "yes | head -c 3M", "output_limit": "1m"}
)",
                     ".stdout | length") == "\n10\n2097152\n1048576\n");
}

TEST_CASE("a line does not wait for memory that open sandboxes hold") {
    CHECK(results_of("--trust-requests --memory 64m --max-memory 256m", R"(
{"sandbox": "a", "script": "echo a", "memory": "160m"}
{"sandbox": "b", "script": "echo b"}
{"sandbox": "b", "script": "echo b", "memory": "32m"}
{"script": "echo big", "memory": "65m"}
{"script": "echo alone"}
)") == R"(
a
line 2: there is room for 1 open sandboxes; close one, or change --max-sandboxes, --max-memory or --memory
b
line 4: the open sandboxes leave too little memory for this line; close one, or change --max-memory
alone
)");
}

TEST_CASE("user, writable_root and as_built work as fields and as options") {
    const std::string script = R"j("script": "echo $(id -u) $(touch /made 2>/dev/null && echo writable)")j";
    CHECK(results_of("--trust-requests", "\n{" + script + R"(, "user": "root"})" + "\n{" + script +
                                             R"(, "user": "0", "writable_root": true})" + "\n{" + script +
                                             R"(, "user": "root", "as_built": true})") ==
          "\n0\n0 writable\n0 writable\n");
    CHECK(results_of("--user root --writable-root",
                     "\n{" + script + "}\n{" + script + R"(, "writable_root": false})") == "\n0 writable\n0\n");
    CHECK(output_of("cofferdam run --engine $ENGINE --as-built --user root -c 'touch /made && id -u'") == "0\n");
}

TEST_CASE("a command names its own user only in a sandbox that was opened as root") {
    const auto results = results_of("--trust-requests", R"(
{"sandbox": "a", "script": "id -u", "user": "root"}
{"sandbox": "a", "script": "id -u", "user": "nobody"}
{"sandbox": "a", "script": "id -u"}
{"sandbox": "a", "script": "id -u", "user": ""}
{"sandbox": "b", "script": "id -u", "user": "nobody"}
{"sandbox": "b", "script": "id -u", "user": "root"}
)");
    CHECK_HAS(results, "\n0\n65534\n0\nline 4: the sandbox was opened with another user");
    CHECK_HAS(results, "\n65534\nline 6: ");
}

TEST_CASE("a snapshot needs an open sandbox") {
    CHECK(results_of("--trust-requests", R"(
{"sandbox": "a", "snapshot": "never-made"}
)") == "\nline 1: there is no open sandbox 'a'\n");
}

TEST_CASE("a snapshot takes its turn among a sandbox's lines, and a run can start from it") {
    const auto done = shell(R"sh(set -eo pipefail
        image=cofferdam-test-snapshot:$(openssl rand -hex 8); trap 'cofferdam gc --engine $ENGINE --snapshots --name $image >&2' EXIT
        sed "s/IMAGE/$image/" | cofferdam batch --engine $ENGINE --trust-requests --jobs 4 | jq -c '[.id, .status, .error]'
        cofferdam run --engine $ENGINE --image $image -- cat /made)sh",
                            R"(
{"id": 1, "sandbox": "a", "script": "sleep 0.5; echo before >/made", "user": "root", "writable_root": true}
{"id": 2, "sandbox": "a", "snapshot": "IMAGE"}
{"id": 3, "sandbox": "a", "script": "echo after >/made"}
)");
    CHECK_MESSAGE(done.out == "[1,\"exited\",null]\n[2,\"exited\",null]\n[3,\"exited\",null]\nbefore\n", done.err);
}
