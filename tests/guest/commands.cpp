// What a command gets and what its result says, in both kinds of isolation.

#include "testing/rig.hpp"

#include <csignal>

using namespace testing;

namespace {

class commands : public rig {
public:
    /// Runs `req` in each isolation mode.
    void in_each_mode(const request& req, const std::function<void(const outcome&)>& check) {
        for (const auto mode : {isolation::fresh, isolation::reuse}) {
            const auto done = run(request{req}.isolation(mode).tenant("a"));
            INFO("reuse: ", mode == isolation::reuse, "; ", done->error, done->err.data.substr(0, 200));
            check(*done);
        }
    }

    void check_prints(const request& req, const std::string& expected) {
        in_each_mode(req, [&](const outcome& actual) {
            CHECK(actual.succeeded());
            CHECK(actual.out.data == expected);
        });
    }
};

} // namespace

TEST_CASE_FIXTURE(commands, "the streams come back apart and exact") {
    in_each_mode(fresh(R"(printf '\t one \n\n\376\0'; printf 'two\r\n' >&2; exit 7)"), [](const outcome& actual) {
        CHECK_FALSE(actual.code);
        CHECK(actual.status == status::exited);
        CHECK(actual.exit_code == 7);
        CHECK(actual.out.data == std::string{"\t one \n\n\376\0", 10});
        CHECK(actual.err.data == "two\r\n");
        CHECK_FALSE(actual.out.truncated());
        CHECK(actual.sandboxed);
        CHECK(actual.warning == "");
    });
}

TEST_CASE_FIXTURE(commands, "arguments and variables stay data") {
    check_prints(request::argv({"printf", "<%s>", "$(id); `id`", "", "*", "a\nb", "--"}),
                 "<$(id); `id`><><*><a\nb><-->");
    check_prints(fresh(R"(printf '%s' "$TRICKY"; pwd)").env("TRICKY", "'a' \"b\"\n$c=d").cwd("/etc"),
                 "'a' \"b\"\n$c=d/etc\n");
}

TEST_CASE_FIXTURE(commands, "a script behaves as under bash -c") {
    check_prints(fresh("echo $0 $#; [[ -n $BASH_VERSION ]]"), "bash 0\n");
    check_prints(fresh(""), "");
    check_prints(fresh("echo ${PATH}").env("PATH", "/nowhere"), "/nowhere\n");
    CHECK(run(reused("--version"))->exit_code == 127);
    CHECK(run(reused("echo $(fi)"))->exit_code != 0);
}

TEST_CASE_FIXTURE(commands, "exit codes that look like Docker's are the command's own") {
    for (const int code : {124, 125, 126, 137, 255}) {
        in_each_mode(fresh("exit " + std::to_string(code)), [&](const outcome& actual) {
            CHECK(actual.status == status::exited);
            CHECK(actual.exit_code == code);
            CHECK_FALSE(actual.signal);
        });
    }
}

TEST_CASE_FIXTURE(commands, "a signal is neither a timeout nor a lack of memory") {
    for (const int number : {SIGTERM, SIGKILL}) {
        in_each_mode(fresh("kill -" + std::to_string(number) + " $$"), [&](const outcome& actual) {
            CHECK(actual.status == status::signaled);
            CHECK(actual.signal == number);
            CHECK(actual.exit_code == 128 + number);
        });
    }
}

TEST_CASE_FIXTURE(commands, "a program that is missing or cannot be executed says so") {
    in_each_mode(request::argv({"absent-tool"}), [](const outcome& actual) {
        CHECK(actual.exit_code == 127);
        CHECK_HAS(actual.err.data, "absent-tool");
    });
    in_each_mode(request::argv({"/etc/passwd"}), [](const outcome& actual) { CHECK(actual.exit_code == 126); });
}

TEST_CASE_FIXTURE(commands, "a cwd that does not exist is an error, and nothing runs") {
    in_each_mode(fresh("echo ran").cwd("/not/here"), [](const outcome& actual) {
        CHECK(actual.code == errc::invalid_request);
        CHECK_HAS(actual.error, "/not/here");
        CHECK(actual.out.data == "");
        CHECK_FALSE(actual.sandboxed);
    });
    CHECK(run_stdout(reused("echo next")) == "next\n");
}

TEST_CASE_FIXTURE(commands, "a background job that holds the pipes does not hold the result") {
    check_prints(fresh("sleep 600 & setsid sleep 600 & echo started"), "started\n");
}

TEST_CASE_FIXTURE(commands, "output that passes through a process substitution is not lost") {
    check_prints(fresh("exec > >(sleep 0.02; cat); echo passed on"), "passed on\n");
}

TEST_CASE_FIXTURE(commands, "a flood's buffers neither count as a later run's memory nor use up a small limit") {
    const auto flood = reused("head -c 30M /dev/zero; head -c 30M /dev/zero >&2").output_limit(8UL << 20U);
    const auto before = run(reused("true"))->peak_memory_bytes;
    run_stdout(flood);
    CHECK(run(reused("true"))->peak_memory_bytes < before + (2UL << 20U));
    CHECK(run_stdout(request{flood}.memory(16UL << 20U)).size() == 8UL << 20U);
}

TEST_CASE_FIXTURE(commands, "running out of memory is named") {
    in_each_mode(request::argv({"python3", "-c", "bytearray(b'x') * (200 << 20)"}).memory(64UL << 20U),
                 [](const outcome& actual) {
                     CHECK(actual.status == status::out_of_memory);
                     CHECK(actual.oom_killed);
                     CHECK(actual.exit_code == 137);
                 });
}

TEST_CASE_FIXTURE(commands, "CPU time and peak memory are those of the run") {
    const auto busy = run(reused(R"(python3 -c 'import time
block = bytearray(b"x") * (100 << 20)
while time.process_time() < 0.3: pass')"));
    CHECK(busy->cpu >= 300ms);
    CHECK(busy->duration >= 250ms);
    CHECK(busy->peak_memory_bytes >= 100UL << 20U);
    // One thread cannot use more CPU time than has passed, however slow the machine. The kernel counts in steps of 10
    // ms.
    const auto before = std::chrono::steady_clock::now();
    const auto idle = run(reused("true"));
    CHECK(idle->cpu <= std::chrono::steady_clock::now() - before + 10ms);
    CHECK(idle->peak_memory_bytes < 30UL << 20U);
}

TEST_CASE_FIXTURE(commands, "output is whole up to the limit, and keeps its ends beyond it") {
    in_each_mode(fresh("head -c 1M /dev/zero"), [](const outcome& actual) {
        CHECK(actual.out.data.size() == 1UL << 20U);
        CHECK_FALSE(actual.out.truncated());
    });
    std::string full_output;
    for (int n = 1; n <= 2'000'000; ++n) {
        full_output += std::to_string(n) + '\n';
    }
    for (const std::size_t limit : {0UL, 7UL, 1UL << 20U, 10UL << 20U}) {
        in_each_mode(fresh("seq 2000000; seq 2000000 >&2; exit 9").output_limit(limit), [&](const outcome& actual) {
            CHECK(actual.exit_code == 9);
            for (const auto& written : {actual.out, actual.err}) {
                CHECK(written.total_bytes == full_output.size());
                CHECK((written.data == full_output.substr(0, limit - (limit / 2)) +
                                           full_output.substr(full_output.size() - (limit / 2))));
            }
        });
    }
}

TEST_CASE_FIXTURE(commands, "stdin ends at once, or arrives whole, or may be ignored") {
    check_prints(fresh("cat; echo end"), "end\n");
    check_prints(fresh("echo needle >file; rg needle"), "file:needle\n");
    std::string bytes(6'000'000, '\0');
    for (std::size_t i = 0; i < bytes.size(); ++i) {
        bytes[i] = static_cast<char>(i % 251);
    }
    in_each_mode(request::argv({"cat"}).input(bytes).output_limit(bytes.size()),
                 [&](const outcome& actual) { CHECK((actual.out.data == bytes)); });
    check_prints(fresh("exec <&-; sleep 0.1; echo unread").input(bytes), "unread\n");
    check_prints(fresh("true").input(bytes), "");
}

TEST_CASE_FIXTURE(commands, "a script may be longer than an argument, and still has its stdin") {
    for (const std::size_t size : {131'000UL, 131'072UL, 3'000'000UL}) {
        check_prints(fresh("wc -c <<'END'\n" + std::string(size, 'y') + "\nEND\ncat").input("in"),
                     std::to_string(size + 1) + "\nin");
    }
}

TEST_CASE_FIXTURE(commands, "everyday work is possible") {
    check_prints(
        fresh("cp /bin/echo /tmp/e && /tmp/e a && git config --global user.email b@localhost && echo b >~/.cache/b && "
              "echo c >c && cat ~/.cache/b c"),
        "a\nb\nc\n");
    check_prints(
        fresh(R"js(node -e 'require("http").createServer((q, a) => a.end("hi\n")).listen(8080, "localhost", () =>
                    require("child_process").exec("curl -s localhost:8080", (e, out) => {
                        process.stdout.write(out); process.exit(); }))')js"),
        "hi\n");
    check_prints(request::argv({"python3", "-c", "from socket import *; print(gethostbyname('localhost'))"}),
                 "127.0.0.1\n");
    check_prints(
        fresh("ls /proc/self/fd | wc -l; grep -E '^Sig(Blk|Ign)' /proc/self/status | grep -c '0000000000000000'"),
        "4\n2\n");
}
