#include "testing/sandbox_rig.hpp"

#include <cofferdam/rules.hpp>

using namespace testing;

namespace {

asio::awaitable<void> all_inline(cofferdam::runner& test_runner) {
    auto test_sandbox =
        co_await test_runner.async_open(request::script({}).env("NAME", "a value that is too long to be inline"));
    co_await test_sandbox.async_write_file("a name that is too long to be inline",
                                           "text that is too long to be inline");
    const auto done = co_await test_sandbox.async_run(request::argv({"cat", "a name that is too long to be inline"}));
    CHECK(done.out.data == "text that is too long to be inline");
    co_await test_sandbox.async_close();
}

} // namespace

TEST_CASE_FIXTURE(rig, "a sandbox's operations can be written inside a co_await") {
    await(all_inline(runner));
}

TEST_CASE_FIXTURE(sandbox_rig, "files and background processes last, and results are a run's") {
    sandbox_stdout("echo kept >/tmp/f; while echo tick; do sleep .05; done &");
    CHECK(sandbox_stdout("sleep .3; cat /tmp/f; pgrep -cf 'while echo ti[c]k'") == "kept\n1\n");
    const auto failed = run_in_sandbox(fresh("cat; echo err >&2; exit 3").input("in"));
    CHECK(failed->exit_code == 3);
    CHECK(failed->out.data + failed->err.data == "inerr\n");
    CHECK(failed->sandboxed);
    CHECK(run_in_sandbox(fresh("kill -SEGV $$"))->signal == 11);
    CHECK(run_in_sandbox(request::argv({"no-such-program"}))->exit_code == 127);
    CHECK(run_in_sandbox(fresh("true").cwd("/missing"))->code == errc::invalid_request);
    CHECK(run_in_sandbox(fresh("head -c 50M /dev/zero").output_limit(10))->out.total_bytes == 50UL << 20U);
    CHECK(runner.stats().containers_started == 1);
}

TEST_CASE_FIXTURE(sandbox_rig, "commands run at once, and each gets its own streams") {
    std::vector<outcome_ptr> runs;
    runs.reserve(20);
    for (int i = 0; i < 20; ++i) {
        runs.push_back(begin_in_sandbox(
            fresh("touch /tmp/$$; until a=(/tmp/*); ((${#a[@]} == 20)); do sleep .05; done; cat; echo $N >&2")
                .env("N", std::to_string(i))
                .input(std::string(400'000, static_cast<char>('a' + i)))));
    }
    for (int i = 0; const auto& started : runs) {
        CHECK((stdout_of(finish(started)) == std::string(400'000, static_cast<char>('a' + i))));
        CHECK(started->err.data == std::to_string(i++) + '\n');
    }
}

TEST_CASE_FIXTURE(sandbox_rig, "a timeout or a cancellation ends one command's whole tree, and leaves the others") {
    sandbox_stdout("sleep 77 >/dev/null 2>&1 &");
    const auto neighbour = begin_in_sandbox(fresh("until [ -e go ]; do sleep .02; done; echo whole"));
    const auto* tree = "setsid sleep 88 & (setsid env -i sleep 88 <&- >&- 2>&- &); trap '' TERM; echo so far; sleep 88";
    for (const auto* shell : {"", "main"}) {
        const auto late = run_in_sandbox(fresh(tree).shell(shell).timeout(700ms).termination_grace(50ms));
        CHECK(late->status == status::timed_out);
        CHECK(late->out.data == "so far\n");
        const auto unwanted = begin_in_sandbox(fresh(tree).shell(shell));
        until_true("(($(pgrep -cxf 'sleep 88') == 3))");
        unwanted->cancel();
        CHECK(finish(unwanted)->code == asio::error::operation_aborted);
        CHECK(run_in_sandbox(fresh("pgrep -cxf 'sleep 77'; pgrep -cxf 'sleep 88'"))->out.data == "1\n0\n");
    }
    sandbox_stdout("touch go");
    CHECK(stdout_of(finish(neighbour)) == "whole\n");
}

TEST_CASE_FIXTURE(sandbox_rig, "a command cannot remove the marker by which a timeout finds its processes") {
    const auto late = run_in_sandbox(fresh(R"(ulimit -x 5 || echo no; prlimit --locks=5 --pid $$ || echo no
        python3 -c 'import resource; resource.setrlimit(10, (5, 5))' || echo no
        ulimit -n 99 && echo yes; setsid sleep 88; :)")
                                         .timeout(3s));
    CHECK(late->out.data == "no\nno\nno\nyes\n");
    CHECK(run_in_sandbox(fresh("pgrep -c sleep"))->out.data == "0\n");
}

TEST_CASE_FIXTURE(sandbox_rig, "a fork bomb and a process that keeps changing its id are stopped") {
    for (const auto* script : {"f() { f | f & }; f; while :; do :; done",
                               "python3 -c 'import os\nwhile not os.fork(): os.setsid()' & sleep 60"}) {
        const auto late = run_in_sandbox(fresh(script).timeout(700ms));
        CHECK(late->status == status::timed_out);
        CHECK(late->warning.find("was killed") == std::string::npos);
        CHECK(sandbox_stdout("set -- /proc/[0-9]*; echo $#") == "2\n");
    }
}

TEST_CASE("running out of memory ends the command, and not the sandbox") {
    sandbox_rig low_memory{fresh("").memory(48UL << 20U)};
    CHECK(low_memory.run_in_sandbox(fresh("tail /dev/zero"))->status == status::out_of_memory);
    CHECK_FALSE(low_memory.run_in_sandbox(fresh("true"))->oom_killed);
}

TEST_CASE("a command takes what it leaves out from the sandbox, and cannot ask for another container") {
    sandbox_rig test_rig{fresh("").env("A", "1").env("B", "2").cwd("/tmp").tenant("a").timeout(900ms)};
    CHECK(stdout_of(test_rig.run_in_sandbox(fresh("echo $A$B $PWD").env("B", "3").timeout(30s))) == "13 /tmp\n");
    CHECK(test_rig.run_in_sandbox(fresh("sleep 20"))->status == status::timed_out);
    CHECK_HAS(test_rig.run_in_sandbox(fresh("true").tenant("b"))->error, "another tenant");
    CHECK_HAS(test_rig.run_in_sandbox(fresh("true").memory(1UL << 30U))->error,
              "the sandbox was opened with another memory");
    CHECK_HAS(test_rig.run(fresh("true").shell("main"))->error, "a shell is for the commands of a sandbox");
}

TEST_CASE("every way in goes through the gate, and a refusal opens nothing") {
    rig test_rig{test_options(), policy::rules::parse(R"({"default": "block"})")};
    auto test_sandbox = test_rig.runner.make_sandbox(fresh(""));
    CHECK(test_rig.get<result>(test_sandbox.async_run(fresh("ls"))).exit_code == 126);
    CHECK(test_rig.get<result>(test_sandbox.async_run(fresh("ls").shell("main"))).exit_code == 126);
    CHECK(test_rig.get<result>(test_rig.get<running_command>(test_sandbox.async_start(fresh("ls"))).async_wait())
              .exit_code == 126);
    CHECK(test_rig.get<result>(test_rig.get<process>(test_sandbox.async_spawn(fresh("ls"))).async_wait()).exit_code ==
          126);
    const auto written = test_rig.get<file_report>(test_sandbox.async_write_file("f", "x"));
    CHECK(written.code == errc::refused);
    CHECK_HAS(written.error, "no rule allows 'write_file f'");
    CHECK(test_rig.runner.stats().containers_started == 0);
}

TEST_CASE_FIXTURE(sandbox_rig, "a stream that nobody reads holds no other command up") {
    auto flood = get<running_command>(test_sandbox.async_start(fresh("yes")));
    CHECK(get<chunk>(flood.async_read()).data.starts_with("y\n"));
    CHECK(sandbox_stdout("sleep .2; echo free") == "free\n");
    flood.cancel();
    CHECK(get<result>(flood.async_wait()).status == status::cancelled);
}

TEST_CASE_FIXTURE(sandbox_rig, "merged output keeps the order in which it was written") {
    const std::string script = "for i in 1 2 3; do echo -n o$i; echo -n e$i >&2; done; no-such-program 2>/dev/null";
    const auto python = request::python("import os\nfor i in b'123': os.write(1, b'o%c' % i); os.write(2, b'e%c' % i)");
    for (const auto& done :
         {run(fresh(script).merge_output()), run(cleaned(script).merge_output()),
          run(for_new_tenant(python).merge_output()), run_in_sandbox(fresh(script).merge_output()),
          run_in_sandbox(request{python}.merge_output()), run_in_sandbox(fresh(script).shell("main").merge_output())}) {
        CHECK(done->out.data == "o1e1o2e2o3e3");
        CHECK(done->err.total_bytes == 0);
    }
    CHECK(run(cleaned(script))->err.data == "e1e2e3");
    CHECK(run_in_shell(script)->err.data == "e1e2e3");
}
