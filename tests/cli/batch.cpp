#include "base/json.hpp"
#include "testing/shell.hpp"

#include <sstream>

using namespace testing;

namespace {

std::vector<boost::json::object> results_in(const std::string& text) {
    std::vector<boost::json::object> results;
    std::istringstream lines{text};
    for (std::string line; std::getline(lines, line);) {
        results.push_back(boost::json::parse(line).as_object());
    }
    return results;
}

} // namespace

TEST_CASE("with one job lines run in order, and a bad line stops nothing") {
    const auto done = shell("cofferdam batch --engine $ENGINE --jobs 1 --isolation reuse --workspace .", R"(
{"id": "a", "script": "sleep 0.2; echo first >file; printf 'x\\200\\0'"}
not json
{"id": 3, "argv": []}
{"id": 4, "script": "true", "workspace": "not/there"}
{"id": 5, "script": "true", "timeout_ms": 0}
{"id": 6, "argv": ["cat", "file", "-"], "stdin": "é"}
{"id": 7, "script": "sleep 600", "timeout_ms": 50}
)");
    CHECK(done.code == 0);
    const auto results = results_in(done.out);
    REQUIRE(results.size() == 7);
    CHECK(results[0].at("id") == "a");
    CHECK(results[0].at("stdout_base64") == "eIAA");
    CHECK(results[1].at("id").is_null());
    for (const auto& [index, cause] : {std::pair{1U, "line 3: column 1: not valid JSON"},
                                       {2U, "line 4: argv"},
                                       {3U, "line 5: the workspace 'not/there'"},
                                       {4U, "line 6: the timeout"}}) {
        CHECK(results[index].at("status") == "error");
        CHECK(results[index].at("sandboxed") == false);
        CHECK_HAS(cofferdam::text_of(results[index].at("error")), cause);
    }
    CHECK(results[5].at("stdout") == "first\né");
    CHECK(results[5].at("queued_ms").to_number<double>() >= 200);
    CHECK(results[6].at("status") == "timed_out");
    CHECK_HAS(done.err, "7 results in ");
    CHECK_HAS(done.err, "2 exited, 1 timed_out, 4 error\n");
}

TEST_CASE("each line is answered as it finishes, while the input stays open") {
    const auto results = results_in(output_of(R"(
        coproc cofferdam batch --engine $ENGINE --workspace .
        exec 3<&"${COPROC[0]}"
        echo '{"id": "slow", "script": "until [[ -e go ]]; do sleep 0.1; done"}' >&"${COPROC[1]}"
        echo '{"id": "quick", "script": "true"}' >&"${COPROC[1]}"
        read -r -t 60 line <&3 && echo "$line" && touch go && read -r -t 60 line <&3 && echo "$line"
        host=$COPROC_PID; eval "exec ${COPROC[1]}>&-"; wait $host)"));
    REQUIRE(results.size() == 2);
    CHECK(results[0].at("id") == "quick");
    CHECK(results[1].at("id") == "slow");
}

TEST_CASE("reading stops while the queue is full, and Ctrl-C answers what was taken") {
    const auto done = shell(R"(set -m
        yes '{"script": "touch up; sleep 600"}' | head -n 100000 >lines
        cofferdam batch --engine $ENGINE --workspace . --jobs 1 --max-queued 3 <lines & host=$!
        eventually test -e up; awk '/^pos/ { print $2 }' /proc/$host/fdinfo/0 >&2
        kill -INT $host; wait $host; code=$?; none_left $host && exit $code)");
    CHECK(done.code == 130);
    CHECK(std::stoi(done.err) <= 65536);
    const auto results = results_in(done.out);
    CHECK(results.size() == 4);
    for (const auto& entry : results) {
        CHECK(entry.at("status") == "cancelled");
    }
}

TEST_CASE("a terminal shows progress, and a pipe does not") {
    const std::string line = R"({"script": "sleep 0.5"})";
    CHECK_HAS(
        shell("cat >lines; script -qec \"cofferdam batch --engine $ENGINE lines >/dev/null\" /dev/null", line).out,
        "0 done, 1 running, 0 waiting");
    CHECK(shell("cofferdam batch --engine $ENGINE --prewarm 1", line).err.starts_with("cofferdam: 1 result in "));
}

TEST_CASE("input that cannot be read is an error") {
    for (const std::string file : {"absent.jsonl", "/tmp"}) {
        CHECK(shell("cofferdam batch " + file).code == 125);
    }
}

TEST_CASE("a line that leaves a full queue makes room for the next") {
    const auto done = shell("cofferdam batch --engine $ENGINE --max-queued 1 --jobs 4 --workspace .", R"(
{"sandbox": "a", "script": "until [ -e go ]; do sleep 0.05; done"}
{"script": "touch go"}
)");
    const auto results = results_in(done.out);
    REQUIRE(results.size() == 2);
    CHECK((results[0].at("succeeded") == true && results[1].at("succeeded") == true));
}
