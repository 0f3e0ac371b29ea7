#include "testing/shell.hpp"

using namespace testing;

namespace {

/// `call ID COMMAND` prints a request.
const std::string prelude = R"sh(set -e
    call() {
        jq -nc --argjson id "$1" --arg command "$2" '{jsonrpc: "2.0", $id, method: "tools/call", params: {
            name: "bash_execute", arguments: {$command}, _meta: {
                "io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}}}'
    }
    mkdir -m 777 work; mkfifo in
    cofferdam mcp --engine $ENGINE --workspace work --max-line 1k <in >out & server=$!
    exec 3>in
)sh";

} // namespace

TEST_CASE("the official Python SDK lists and calls the tool, with and without a handshake") {
    CHECK(output_of("set -e; source='" SOURCE_FOLDER R"('
        for mode in auto 'legacy --persistent-shell'; do
            "$source/build/python/bin/python" "$source/tests/mcp/sdk_client.py" $mode \
                --engine $ENGINE --isolation reuse --store db --tenant a --policy "$source/policies/sample.json"
        done)") == "2026-07-28\n1\n2025-11-25\n2\n");
}

TEST_CASE("calls run at once, and a bad line stops nothing") {
    CHECK(output_of(prelude + R"(
        { call 1 'until [ -e go ]; do sleep .01; done; echo first'; seq 999 | xargs; echo; call 2 'echo second'; } >&3
        eventually grep -q second out; touch work/go; eventually grep -q first out
        exec 3>&-; wait $server; jq -r '.error.code // .result.structuredContent.stdout' out)") ==
          "-32700\nsecond\nfirst\n");
}

TEST_CASE("after the end of the input the calls are answered, and the containers end") {
    CHECK_HAS(output_of(prelude + R"(
        call 1 'touch up; sleep 3; echo finished' >&3; eventually test -e work/up
        exec 3>&-; wait $server; none_left $server; cat out)"),
              "finished");
}
