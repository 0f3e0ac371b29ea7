// The judge of examples/judge, through its HTTP interface.

#include "testing/shell.hpp"

using namespace testing;

namespace {

/// Runs `script` beside a judge, whose output is in the file "log". `submission LANGUAGE SOURCE` prints a submission
/// with the cases 2 -> 4 and 3 -> 9, `post` sends its stdin, and `verdicts LANGUAGE SOURCE` does both.
std::string with_judge(const std::string& script) {
    return output_of(R"sh(set -e
        example_judge cofferdam-judge:latest >log & server=$!
        trap 'kill $server 2>/dev/null || :' EXIT
        eventually test -s log
        port=$(head -n 1 log)
        submission() {
            jq -n --arg language "$1" --arg source "$2" '{tenant: "a", $language, $source, cpu_time_ms: (env.CPU // 500 | tonumber),
                cases: [{input: "2\n", output: "4"}, {input: "3\n", output: "9\n"}]}'
        }
        post() { curl --silent --noproxy '*' --data-binary @- 127.0.0.1:$port; }
        verdicts() { submission "$@" | post | jq -r '.error // (.cases | map(.verdict) | join(", "))'; }
        )sh" + script +
                     "\nkill $server 2>/dev/null || :; wait $server; none_left $server");
}

constexpr const char* every_verdict = R"(accepted, accepted
accepted, wrong answer
time limit, time limit
memory limit, memory limit
output limit, output limit
runtime error, runtime error
compile error, compile error
)";

} // namespace

TEST_CASE("the judge gives each verdict for C") {
    CHECK(with_judge(R"sh(
        c() { verdicts c "$(printf '#include <%s.h>\n' stdio stdlib string)
            int main(void) { volatile int n; scanf(\"%d\", &n); $1 }"; }
        c 'printf("%d\n", n * n);'
        c 'printf("%d\n", n + n);'
        c 'for (;;) ++n;'
        c 'for (;;) { char* volatile block = malloc(1 << 20); memset(block, 1, 1 << 20); }'
        c 'for (;;) puts("more and more and more");'
        c 'volatile int* volatile nowhere = 0; *nowhere = n;'
        c 'é this is not C')sh") == every_verdict);
}

TEST_CASE("the judge gives each verdict for Python") {
    CHECK(with_judge(R"sh(
        verdicts python 'print(int(input()) ** 2)'
        verdicts python 'print(int(input()) * 2)'
        verdicts python 'while True: pass'
        verdicts python 'b"x" * (200 << 20)'
        verdicts python 'while True: print("more" * 1000)'
        verdicts python '1 / 0'
        verdicts python 'def')sh") == every_verdict);
}

TEST_CASE("the judge names what is wrong with a submission") {
    CHECK(with_judge(R"sh(
        verdicts cobol ''
        CPU=0 verdicts c ''
        echo '[' | post | jq -r .error
        submission c '' | jq '.cases = [{}]' | post | jq -r .error)sh") == R"(language must be c or python
cpu_time_ms must be a whole number from 1 to 10000
the body must be a JSON object
input must be a string
)");
}

TEST_CASE("the judge cancels a submission whose client has left") {
    CHECK(with_judge(R"sh(
        has() { test "$(grep -c $1 log)" = $2; }
        CPU=10000 submission python 'import time; time.sleep(50)' >body
        curl --silent --noproxy '*' --data-binary @body 127.0.0.1:$port & client=$!
        eventually has started 3
        kill $client
        eventually has cancelled 2
        echo cancelled)sh") == "cancelled\n");
}

TEST_CASE("on SIGTERM the judge finishes the submissions that it has, and takes no more") {
    CHECK(with_judge(R"sh(
        CPU=2000 verdicts python 'import time; time.sleep(1); print(int(input()) ** 2)' >answer & client=$!
        eventually grep -q started log
        kill $server
        refuses() { ! post </dev/null >/dev/null; }
        eventually refuses
        wait $client; cat answer)sh") == "accepted, accepted\n");
}
