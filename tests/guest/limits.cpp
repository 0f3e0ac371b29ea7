// The limit on CPU time, the stack size, and which limit a result names.

#include "testing/sandbox_rig.hpp"

using namespace testing;

namespace {

constexpr const char* spin = "while :; do :; done";

/// Ways to use CPU time: alone, in children, in orphans, in many short processes, and in children that nobody waits
/// for.
const std::array<std::string, 5> spinners{spin, "for i in 1 2 3 4; do (while :; do :; done) & done; wait",
                                          "(setsid bash -c 'while :; do :; done' &); sleep 60",
                                          "while :; do /bin/true; done",
                                          R"sh(python3 -c "
import os, signal, time
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
while True:
    if os.fork() == 0:
        while time.process_time() < 0.5: pass
        os._exit(0)
    time.sleep(0.6)")sh"};

void check_stopped_for_cpu(const outcome_ptr& done, std::chrono::milliseconds limit) {
    CHECK(done->status == status::timed_out);
    CHECK(done->limit_hit == limit_kind::cpu_time);
    CHECK(done->cpu.count() > std::chrono::microseconds{limit}.count());
    CHECK(done->cpu.count() < std::chrono::microseconds{limit + 50ms}.count());
}

} // namespace

TEST_CASE_FIXTURE(rig, "the CPU limit covers all of a command's processes") {
    for (const auto& script : spinners) {
        INFO(script);
        check_stopped_for_cpu(run(reused(script).cpu_time(700ms)), 700ms);
    }
    check_stopped_for_cpu(run(fresh(spin).cpu_time(300ms)), 300ms);
    check_stopped_for_cpu(run(cleaned(spinners[1]).cpu_time(300ms).cpus(std::nullopt)), 300ms);
    check_stopped_for_cpu(run(for_new_tenant(request::python("while True: pass")).cpu_time(300ms)), 300ms);
    CHECK(runner.stats().cpu_time > 4s);
}

TEST_CASE_FIXTURE(sandbox_rig,
                  "in a sandbox and in its shells, the CPU limit covers one command's processes and no others") {
    for (const char* shell : {"", "main"}) {
        for (const auto& script : spinners) {
            INFO(script, " in ", std::string{shell});
            check_stopped_for_cpu(run_in_sandbox(fresh(script).shell(shell).cpu_time(700ms)), 700ms);
        }
        const auto neighbour = begin_in_sandbox(fresh(spin));
        const auto sleeper = run_in_sandbox(fresh("sleep 1").shell(shell).cpu_time(100ms));
        CHECK(sleeper->succeeded());
        CHECK_FALSE(sleeper->limit_hit);
        neighbour->cancel();
        CHECK(finish(neighbour)->status == status::cancelled);
    }
}

TEST_CASE_FIXTURE(sandbox_rig, "a sandbox reports the CPU time of a child that is still running at the end") {
    const std::string busy_child = R"sh(python3 -c "
import time
while time.process_time() < 0.3: pass
open('busy', 'w')
time.sleep(60)" >/dev/null 2>&1 & until rm busy 2>/dev/null; do sleep .1; done; )sh";
    for (const char* shell : {"", "main"}) {
        CHECK(run_in_sandbox(fresh(busy_child + ":").shell(shell))->cpu >= 300ms);
        const auto stopped = begin_in_sandbox(fresh(busy_child + "touch waiting; sleep 60").shell(shell));
        until_true("rm waiting 2>/dev/null");
        stopped->cancel();
        CHECK(finish(stopped)->cpu >= 300ms);
        CHECK(run_in_sandbox(fresh("true").shell(shell))->cpu < 100ms);
    }
}

TEST_CASE_FIXTURE(sandbox_rig, "a persistent shell reports the peak memory of each command's children") {
    for (const auto mebibytes : {100UL, 40UL}) {
        // The memory is freed again, so only the kernel's record of the peak shows it.
        const auto done = run_in_shell("python3 -c 'import time; b\"x\" * (" + std::to_string(mebibytes) +
                                       " << 20); time.sleep(0.2)'; true");
        CHECK(done->peak_memory_bytes >= mebibytes << 20U);
        CHECK(done->peak_memory_bytes < (mebibytes + 30) << 20U);
    }
    CHECK(run_in_shell("sleep .1")->peak_memory_bytes < 20UL << 20U);
}

TEST_CASE_FIXTURE(rig, "a result names the limit that was hit") {
    CHECK_FALSE(run(reused("sleep .5").cpu_time(200ms))->limit_hit);
    CHECK_FALSE(run(reused("seq 1000; exit 137").output_limit(10))->limit_hit);
    CHECK(run(reused("sleep 9").cpu_time(5s).timeout(300ms))->limit_hit == limit_kind::wall_time);
    CHECK(run(reused("sleep 9").deadline(300ms))->limit_hit == limit_kind::deadline);
    CHECK(run(reused("yes").output_limit(10, overflow::stop))->limit_hit == limit_kind::output);
    CHECK(run(reused("echo 0123456789").output_limit(10, overflow::stop))->limit_hit == limit_kind::output);
    CHECK(run(reused("exec head -c 9999 /dev/zero >f").file_size(4096))->limit_hit == limit_kind::file_size);
    CHECK(run(reused("exec tail /dev/zero").memory(64UL << 20U))->limit_hit == limit_kind::memory);
    CHECK(run(reused("tail /dev/zero; exit 1").memory(64UL << 20U))->limit_hit == limit_kind::memory);
    const auto forks = run(
        reused("python3 -c 'import subprocess; [subprocess.Popen([\"sleep\", \"9\"]) for _ in range(20)]'").pids(10));
    CHECK(forks->limit_hit == limit_kind::pids);
    CHECK(forks->warnings.at(0).code == warning_code::pids_limit);
}

TEST_CASE("the stack size reaches scripts, Python and shells, and does not outlast its run") {
    sandbox_rig host{fresh("").stack_size(32UL << 20U)};
    const auto usual = host.run_stdout(cleaned("ulimit -s"));
    CHECK(host.run_stdout(cleaned("ulimit -s; ulimit -Hs").stack_size(64UL << 20U)) == "65536\n65536\n");
    CHECK(host.run_stdout(cleaned("ulimit -s")) == usual);
    const auto python = request::python("import resource; print(resource.getrlimit(resource.RLIMIT_STACK)[0] >> 20)");
    CHECK(host.run_stdout(for_new_tenant(python).stack_size(64UL << 20U)) == "64\n");
    CHECK(host.run(fresh("").stack_size(1024))->code == errc::invalid_request);

    CHECK(stdout_of(host.run_in_shell("ulimit -s")) == "32768\n");
    CHECK(stdout_of(host.run_in_sandbox(fresh("ulimit -s").stack_size(1UL << 20U))) == "1024\n");
    CHECK_HAS(host.run_in_sandbox(fresh("").shell("main").stack_size(1UL << 20U))->error, "stack size");
}

TEST_CASE("a run on the host refuses a CPU limit, which it cannot enforce") {
    auto settings = test_options();
    settings.engine = engine_kind::host;
    settings.allow_unsandboxed = true;
    CHECK(rig{settings}.run(fresh("true").cpu_time(1s))->code == errc::limit_unenforceable);
}

TEST_CASE("the program takes the limits as options and as fields") {
    const auto done = shell(
        "cofferdam batch --jobs 1 --isolation reuse --cpu-time 300ms | jq -c '[.limit_hit, .stdout, .error_code]'", R"(
{"script": "while :; do :; done"}
{"script": "while :; do :; done", "sandbox": "a", "cpu_time_ms": 100}
{"script": "sleep 9", "deadline_ms": 500}
{"script": "ulimit -s", "stack_size": "64m"}
{"script": "true", "cpu_time_ms": 0}
)");
    CHECK(done.out == R"(["cpu_time","",null]
["cpu_time","",null]
["deadline","",null]
[null,"65536\n",null]
[null,"","invalid_request"]
)");
    const auto stopped = shell("cofferdam run --cpu-time 100ms -c 'while :; do :; done'");
    CHECK(stopped.code == 124);
    CHECK_HAS(stopped.err, "used up its CPU time");
}
