// When Python starts warm, and what one run can do to the template.

#include "testing/sandbox_rig.hpp"

#include <csignal>

using namespace testing;

namespace {

const std::string print_start = "import gc; print('warm' if gc.get_freeze_count() > 1000 else 'cold', flush=True)\n";

request warm(const std::string& source) {
    return for_new_tenant(request::python(print_start + source)).preload("json").preload("random");
}

/// Repeats a request in the sandbox until it starts warm, and returns the rest of its stdout.
std::string once_warm(sandbox_rig& fixture, const request& req) {
    std::string out;
    for (int tries = 0; tries < 200 && !out.starts_with("warm\n"); ++tries) {
        out = stdout_of(fixture.run_in_sandbox(req));
    }
    REQUIRE(out.starts_with("warm\n"));
    return out.substr(5);
}

} // namespace

TEST_CASE_FIXTURE(rig, "Python starts warm under clean and reuse, and cold under fresh") {
    CHECK(run_stdout(warm("import sys; print('json' in sys.modules)")) == "warm\nTrue\n");
    CHECK(run_stdout(warm("").isolation(isolation::reuse)) == "warm\n");
    CHECK(run_stdout(warm("").isolation(isolation::fresh)) == "cold\n");
}

TEST_CASE_FIXTURE(rig, "no run changes the template or learns of another through it") {
    for (const auto mode : {isolation::clean, isolation::reuse}) {
        const auto run_source = [&](const std::string& source) {
            auto req = warm(source).isolation(mode).tenant("one");
            return run_stdout(contains(source, "builtins.X") ? req.env("SECRET", "hidden-variable") : req);
        };
        const std::string draw = "import random; print(random.random())";
        CHECK(run_source(draw) != run_source(draw));
        run_source("import builtins, json; json.dumps = None; builtins.X = 'hidden-source'; print('hidden-output')");
        CHECK(run_source(R"(import builtins, json, os, re
print(json.dumps([hasattr(builtins, "X"), os.getenv("SECRET")]))
memory = open("/proc/self/mem", "rb", 0)
for start, end in [line.split()[0].split("-") for line in open("/proc/self/maps") if " rw" in line]:
    assert not re.search(rb"hidden-[sov]", os.pread(memory.fileno(), int(end, 16) - int(start, 16), int(start, 16)))
)") == "warm\n[false, null]\n");
        for (const char* attack : {"pkill -STOP -P1 -o python3", "pkill -KILL -P1 -o python3", "sleep 99 &"}) {
            run_source(std::string{"import os, time; os.system('"} + attack + "'); time.sleep(.1)");
            settle();
            CHECK(run_source("import os; os.system('ps -e --no-headers -o comm | sort | xargs')")
                      .starts_with("warm\nguest ps python3 python3 sh"));
        }
    }
}

TEST_CASE_FIXTURE(one_container_rig,
                  "a warm run has a timeout, signals, a memory verdict and measurements of its own") {
    const auto limited = [](const char* source) { return warm(source).memory(96UL << 20U); };
    outcome_ptr endless;
    with_enough_time(500ms, [&](auto limit) {
        endless = run(limited("while True: pass").timeout(limit));
        CHECK(endless->status == status::timed_out);
        return endless->out.data == "warm\n" && endless->cpu > 200ms;
    });
    CHECK(run(limited("x = b'x' * (1 << 30)"))->status == status::out_of_memory);
    const auto next = run(limited(""));
    CHECK(stdout_of(next) == "warm\n");
    CHECK_FALSE(next->oom_killed);
    CHECK(next->cpu < endless->cpu);
    CHECK(run(limited("x = b'x' * (50 << 20)"))->peak_memory_bytes > 50UL << 20U);

    // These objects fit, and a list of them all would not.
    CHECK(stdout_of(run(limited("x = [[] for _ in range(1_100_000)]"))) == "warm\n");

    auto command =
        get<running_command>(runner.async_start(limited("import time\nwhile True: time.sleep(.01)"))).take_value();
    CHECK(get<chunk>(command.async_read()).data.starts_with("warm"));
    command.signal(SIGINT);
    const auto interrupted = finish(begin_deferred(command.async_wait()));
    CHECK(interrupted->status == status::signaled);
    CHECK(interrupted->signal == SIGINT);
    CHECK_HAS(interrupted->err.data, "KeyboardInterrupt");
    CHECK(runner.stats().containers_started == 1);
}

TEST_CASE_FIXTURE(rig, "files, variables and a working directory reach a warm run") {
    const auto done = run(warm("import mine, os; print(os.getcwd(), os.environ['A']); open('out', 'w').write(mine.X)")
                              .cwd("/tmp")
                              .env("A", "b")
                              .file("mine.py", "X = 'x'")
                              .collect("out"));
    CHECK(stdout_of(done) == "warm\n/tmp b\n");
    CHECK(done->files.at("out") == "x");
    CHECK(run(warm("").cwd("/missing"))->code == errc::invalid_request);
    CHECK_HAS(run(warm("open('f', 'wb', 0).truncate(2000)").file_size(1000))->err.data, "File too large");

    const folder work;
    const std::string find_template = "import os; os.system('pgrep -P1 -o python3'); open('f', 'a').write('x')";
    const auto first = run_stdout(warm(find_template).workspace(work.path()));
    CHECK(first.starts_with("warm\n"));
    CHECK(run_stdout(warm(find_template).workspace(work.path())) == first);
    CHECK(work.read("f") == "xx");
}

TEST_CASE_FIXTURE(rig, "a run starts cold where the template would give another result") {
    CHECK(run_stdout(warm("import json").file("json.py", "print('mine')")) == "cold\nmine\n");
    CHECK(run_stdout(warm("import mine").env("PYTHONPATH", "/tmp").file("/tmp/mine.py", "print(1)")) == "cold\n1\n");
    CHECK(run_stdout(warm("import time; print(time.tzname[0])").env("TZ", "Asia/Tokyo")) == "cold\nJST\n");
    const auto user_site = run_stdout(warm("import site; print(site.getusersitepackages(), end='')")).substr(5);
    CHECK(run_stdout(warm("").file(user_site + "/usercustomize.py", "print('custom')")) == "custom\ncold\n");
    CHECK(run_stdout(warm("")) == "warm\n");
    CHECK(run(warm("# \xff"))->err.data == run(warm("# \xff").isolation(isolation::fresh))->err.data);

    CHECK(run_stdout(warm("").preload("no_such_module")) == "cold\n");
    CHECK(run_stdout(warm("import __hello__, this").preload("this")).starts_with("cold\nThe Zen"));
    CHECK(run(warm("").pids(2))->out.data == "cold\n");
}

TEST_CASE_FIXTURE(sandbox_rig, "a sandbox's Python is warm after its first, and follows what is installed") {
    const auto python = [](const std::string& source) { return request::python(print_start + source).preload("json"); };
    // A template that is killed before its first use is started again.
    CHECK(stdout_of(run_in_sandbox(python(""))) == "cold\n");
    sandbox_stdout("kill -9 -1");
    CHECK(once_warm(*this, python("import os; print(os.getppid())")) == "1\n");

    sandbox_stdout("sleep 99 &>/dev/null &");
    with_enough_time(500ms, [&](auto limit) {
        const auto endless =
            run_in_sandbox(python("import os; os.system('setsid sleep 98 & echo ready; sleep 98')").timeout(limit));
        CHECK(endless->status == status::timed_out);
        return endless->out.data == "warm\nready\n";
    });
    CHECK(sandbox_stdout("pgrep -ax sleep | cut -d' ' -f2-") == "sleep 99\n");
    CHECK(stdout_of(run_in_sandbox(python(""))) == "warm\n");

    sandbox_stdout("site=$(python3 -m site --user-site); mkdir -p $site; echo X = 1 >$site/mine.py");
    CHECK(stdout_of(run_in_sandbox(python("import mine"))) == "cold\n");
    CHECK(once_warm(*this, python("import mine; print(mine.X)").preload("mine")) == "1\n");
    sandbox_stdout("echo X = 22 >$(python3 -m site --user-site)/mine.py");
    CHECK(stdout_of(run_in_sandbox(python("import mine; print(mine.X)").preload("mine"))) == "cold\n22\n");

    // Forks would share this memory, so there is no template with it.
    sandbox_stdout("echo 'import mmap; X = mmap.mmap(-1, 1)' >$(python3 -m site --user-site)/shared.py");
    for (int round = 0; round < 10; ++round) {
        CHECK(stdout_of(run_in_sandbox(
                  python("import shared; print(shared.X[0]); shared.X[0] = 1").preload("shared"))) == "cold\n0\n");
    }
}

TEST_CASE("the program takes Python, and the policy sees the command that it stands for") {
    CHECK(output_of(R"sh(cofferdam run --engine $ENGINE --isolation clean --preload json \
        --python 'import sys; print("json" in sys.modules, input())' <<<in)sh") == "True in\n");
    const auto done = shell(R"sh(cofferdam batch --engine $ENGINE --isolation clean --audit-log log |
            jq -sj 'sort_by(.id)[] | .error // .stdout, ";"'
        jq -c 'select(.argv) | [.argv[:2], .preload]' log)sh",
                            R"json({"id": 1, "python": "import sys; print('json' in sys.modules)", "preload": ["json"]}
        {"id": 2, "python": "1", "script": "1"}
        {"id": 3, "python": "1", "preload": ["a b"]})json");
    CHECK(done.out.starts_with("True\n;"));
    CHECK_HAS(done.out, "needs either script or argv or python or python_file or python_module;");
    CHECK_HAS(done.out, "preload 'a b' is not the name of one module;");
    CHECK_HAS(done.out, R"([["python3","-c"],["json"]])");
}
