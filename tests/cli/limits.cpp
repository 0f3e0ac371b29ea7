// Input beyond each stated limit is refused before it is all taken in: the program may not map 1.5 GiB.

#include "testing/shell.hpp"

using namespace testing;

namespace {

constexpr const char* capped = R"(
    capped() { (ulimit -d 1572864; exec timeout 60 cofferdam "$@"); }
    many() { head -c "$1" /dev/zero | tr '\0' "$2"; }
)";

/// Returns the error that `batch` reports for the line that `printer` prints, and checks that the next line still runs.
std::string refusal_of(const std::string& printer) {
    const auto printed = output_of(capped + ("{ " + printer) + R"sh(; echo; echo '{"script": "echo next"}'; } |
        capped batch --jobs 1 | jq -j '.error // "", .stdout')sh");
    CHECK_MESSAGE(printed.ends_with("next\n"), printed);
    return printed;
}

} // namespace

TEST_CASE("a batch line, and each thing in it") {
    CHECK_HAS(refusal_of("head -c 2G /dev/zero"), "over the limit of 402653184 bytes");
    CHECK_HAS(refusal_of(R"(printf '{"script": "'; many 16777217 :; printf '"}')"), "16777216");
    CHECK_HAS(refusal_of(R"(printf '{"script": "cat", "stdin": "'; many 268435457 x; printf '"}')"), "268435456");
    CHECK_HAS(refusal_of("many 100M ["), "deeper than the limit of 32");
    CHECK_HAS(refusal_of(R"(printf '{"argv": ['; yes 0, | head -c 150M | tr -d '\n')"), "262144 values");
    CHECK_HAS(refusal_of(R"(printf '{"script": "true", "timeout_ms": 86400001}')"), "timeout");
    CHECK_HAS(refusal_of(R"(printf '{"script": "true", "timeout_ms": 0}')"), "timeout");
}

TEST_CASE("an MCP message") {
    const auto printed = output_of(std::string{capped} + R"(
        { head -c 2G /dev/zero; echo; many 1M [; echo; echo '{"jsonrpc": "2.0", "id": 1, "method": "ping"}'; } |
        capped mcp | jq -j '.error.message // "pong"')");
    CHECK_HAS(printed, "over the limit");
    CHECK_HAS(printed, "deeper than the limit");
    CHECK(printed.ends_with("pong"));
}

TEST_CASE("a policy file") {
    const auto done = shell(std::string{capped} + "capped policy check /dev/zero");
    CHECK(done.code == 125);
    CHECK_HAS(done.err, "large");
}
