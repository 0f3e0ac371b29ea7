#include "testing/leased.hpp"

#include <cofferdam/rules.hpp>

using namespace testing;

namespace {

asio::awaitable<void> all_inline(cofferdam::runner& through) {
    auto box = co_await through.async_open(request::script({}).env("NAME", "a value that is too long to be inline"));
    co_await box.async_write_file("a name that is too long to be inline", "text that is too long to be inline");
    const auto done = co_await box.async_run(request::argv({"cat", "a name that is too long to be inline"}));
    CHECK(done.out.data == "text that is too long to be inline");
    co_await box.async_close();
}

} // namespace

TEST_CASE_FIXTURE(rig, "a sandbox's operations can be written inside a co_await") {
    await(all_inline(runner));
}

TEST_CASE_FIXTURE(leased, "files and background processes last, and results are a run's") {
    says("echo kept >/tmp/f; while echo tick; do sleep .05; done &");
    CHECK(says("sleep .3; cat /tmp/f; pgrep -cf 'while echo ti[c]k'") == "kept\n1\n");
    const auto failed = inside(fresh("cat; echo err >&2; exit 3").input("in"));
    CHECK(failed->exit_code == 3);
    CHECK(failed->out.data + failed->err.data == "inerr\n");
    CHECK(failed->sandboxed);
    CHECK(inside(fresh("kill -SEGV $$"))->signal == 11);
    CHECK(inside(request::argv({"no-such-program"}))->exit_code == 127);
    CHECK(inside(fresh("true").cwd("/missing"))->code == errc::invalid_request);
    CHECK(inside(fresh("head -c 50M /dev/zero").output_limit(10))->out.total_bytes == 50UL << 20U);
    CHECK(runner.stats().containers_started == 1);
}

TEST_CASE_FIXTURE(leased, "commands run at once, and each gets its own streams") {
    std::vector<pending> runs;
    runs.reserve(20);
    for (int i = 0; i < 20; ++i) {
        runs.push_back(begin_inside(
            fresh("touch /tmp/$$; until a=(/tmp/*); ((${#a[@]} == 20)); do sleep .05; done; cat; echo $N >&2")
                .env("N", std::to_string(i))
                .input(std::string(400'000, static_cast<char>('a' + i)))));
    }
    for (int i = 0; const auto& one : runs) {
        CHECK((stdout_of(finish(one)) == std::string(400'000, static_cast<char>('a' + i))));
        CHECK(one->err.data == std::to_string(i++) + '\n');
    }
}

TEST_CASE_FIXTURE(leased, "a timeout or a cancellation ends one command's whole tree, and leaves the others") {
    says("sleep 77 >/dev/null 2>&1 &");
    const auto neighbour = begin_inside(fresh("until [ -e go ]; do sleep .02; done; echo whole"));
    const auto* tree = "setsid sleep 88 & (setsid env -i sleep 88 <&- >&- 2>&- &); trap '' TERM; echo so far; sleep 88";
    for (const auto* shell : {"", "main"}) {
        const auto late = inside(fresh(tree).shell(shell).timeout(700ms).termination_grace(50ms));
        CHECK(late->status == status::timed_out);
        CHECK(late->out.data == "so far\n");
        const auto unwanted = begin_inside(fresh(tree).shell(shell));
        until_true("(($(pgrep -cxf 'sleep 88') == 3))");
        unwanted->cancel();
        CHECK(finish(unwanted)->code == asio::error::operation_aborted);
        CHECK(inside(fresh("pgrep -cxf 'sleep 77'; pgrep -cxf 'sleep 88'"))->out.data == "1\n0\n");
    }
    says("touch go");
    CHECK(stdout_of(finish(neighbour)) == "whole\n");
}

TEST_CASE_FIXTURE(leased, "a command cannot shed the mark that a timeout goes by") {
    const auto late = inside(fresh(R"(ulimit -x 5 || echo no; prlimit --locks=5 --pid $$ || echo no
        python3 -c 'import resource; resource.setrlimit(10, (5, 5))' || echo no
        ulimit -n 99 && echo yes; setsid sleep 88; :)")
                                 .timeout(3s));
    CHECK(late->out.data == "no\nno\nno\nyes\n");
    CHECK(inside(fresh("pgrep -c sleep"))->out.data == "0\n");
}

TEST_CASE_FIXTURE(leased, "a fork bomb and a process that keeps changing its id are stopped") {
    for (const auto* script : {"f() { f | f & }; f; while :; do :; done",
                               "python3 -c 'import os\nwhile not os.fork(): os.setsid()' & sleep 60"}) {
        const auto late = inside(fresh(script).timeout(700ms));
        CHECK(late->status == status::timed_out);
        CHECK(late->warning == "");
        CHECK(says("set -- /proc/[0-9]*; echo $#") == "2\n");
    }
}

TEST_CASE("running out of memory ends the command, and not the sandbox") {
    leased small{fresh("").memory(48UL << 20U)};
    CHECK(small.inside(fresh("tail /dev/zero"))->status == status::out_of_memory);
    CHECK_FALSE(small.inside(fresh("true"))->oom_killed);
}

TEST_CASE("a command takes what it leaves out from the sandbox, and cannot ask for another container") {
    leased here{fresh("").env("A", "1").env("B", "2").cwd("/tmp").tenant("a").timeout(900ms)};
    CHECK(stdout_of(here.inside(fresh("echo $A$B $PWD").env("B", "3").timeout(30s))) == "13 /tmp\n");
    CHECK(here.inside(fresh("sleep 20"))->status == status::timed_out);
    CHECK_HAS(here.inside(fresh("true").tenant("b"))->error, "another tenant");
    CHECK_HAS(here.inside(fresh("true").memory(1UL << 30U))->error, "another memory limit");
    CHECK_HAS(here.run(fresh("true").shell("main"))->error, "a shell is for the commands of a sandbox");
}

TEST_CASE("every way in goes through the gate, and a refusal opens nothing") {
    rig here{test_options(), policy::rules::parse(R"({"default": "block"})")};
    auto box = here.runner.make_sandbox(fresh(""));
    CHECK(here.get<result>(box.async_run(fresh("ls"))).exit_code == 126);
    CHECK(here.get<result>(box.async_run(fresh("ls").shell("main"))).exit_code == 126);
    CHECK(here.get<result>(here.get<running_command>(box.async_start(fresh("ls"))).async_wait()).exit_code == 126);
    CHECK(here.get<result>(here.get<process>(box.async_spawn(fresh("ls"))).async_wait()).exit_code == 126);
    const auto written = here.get<file_report>(box.async_write_file("f", "x"));
    CHECK(written.code == errc::refused);
    CHECK_HAS(written.error, "no rule allows 'write_file f'");
    CHECK(here.runner.stats().containers_started == 0);
}

TEST_CASE_FIXTURE(leased, "a stream that nobody reads holds no other command up") {
    auto flood = get<running_command>(box.async_start(fresh("yes")));
    CHECK(get<chunk>(flood.async_read()).data.starts_with("y\n"));
    CHECK(says("sleep .2; echo free") == "free\n");
    flood.cancel();
    CHECK(get<result>(flood.async_wait()).status == status::cancelled);
}
