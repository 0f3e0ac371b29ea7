// What everyday commands expect of the container, in a run of each mode, in a sandbox and in a persistent shell.

#include "testing/sandbox_rig.hpp"

using namespace testing;

namespace {

struct everywhere : sandbox_rig {
    std::array<outcome_ptr, 4> run_each_way(const request& req) {
        return {run(req), run(request{req}.isolation(isolation::reuse).tenant("a")), run_in_sandbox(req),
                run_in_sandbox(request{req}.shell("main"))};
    }
};

} // namespace

TEST_CASE_FIXTURE(everywhere, "the container's name resolves, /var/tmp is scratch, and nproc follows the limit") {
    for (const auto& done : run_each_way(fresh(R"(getent hosts $HOSTNAME | wc -l; ls /var/tmp; rm $(mktemp -p /var/tmp)
        nproc; echo $OPENBLAS_NUM_THREADS $MKL_NUM_THREADS $GOMAXPROCS)"))) {
        CHECK(stdout_of(done) == "1\n1\n1 1 1\n");
    }
    run_stdout(reused("touch /var/tmp/left"));
    CHECK(run_stdout(reused("ls /var/tmp")) == "");
}

TEST_CASE("the container's name resolves without the direct channel too") {
    auto config = test_options();
    config.direct_channel = false;
    CHECK(rig{config}.run_stdout(fresh("getent hosts $HOSTNAME localhost | wc -l")) == "2\n");
}

TEST_CASE_FIXTURE(rig, "the container's name begins with a letter, since one of only digits would not resolve") {
    for (int count = 0; count < 4; ++count) {
        CHECK(run_stdout(fresh("[[ $HOSTNAME == [a-z]* ]] || echo $HOSTNAME")) == "");
    }
}

TEST_CASE_FIXTURE(rig, "thread counts round up, and give way to the request") {
    const auto print = reused("echo ${OMP_NUM_THREADS-} ${OPENBLAS_NUM_THREADS-none} $PYTHONUNBUFFERED").tool("t");
    CHECK(run_stdout(request{print}.cpus(1.5)) == "2 2 1\n");
    CHECK(run_stdout(request{print}.cpus(std::nullopt)) == "none 1\n");
    CHECK(run_stdout(request{print}.env("OMP_NUM_THREADS", "7").env("PYTHONUNBUFFERED", "")) == "7 none\n");
}

TEST_CASE_FIXTURE(everywhere, "what Python has printed for a tool survives its being killed") {
    for (const auto& done :
         run_each_way(fresh("python3 -c 'import os; print(1); os.kill(os.getpid(), 9)'").tool("t"))) {
        CHECK(done->out.data == "1\n");
    }
    with_enough_time(1s, [&](auto limit) {
        const auto late = run(reused("python3 -c 'import time; print(1); time.sleep(600)'").tool("t").timeout(limit));
        CHECK(late->status == status::timed_out);
        return late->out.data == "1\n";
    });
}

TEST_CASE_FIXTURE(everywhere, "a command that runs into the limit of pids gets a warning, and the next one does not") {
    for (const auto& done : run_each_way(fresh(R"(python3 -c '
import threading, time
try:
    while True: threading.Thread(target=time.sleep, args=[60], daemon=True).start()
except RuntimeError: time.sleep(.7)')"))) {
        CHECK(done->exit_code == 0);
        CHECK_FALSE(done->succeeded());
        CHECK_HAS(done->warning, "limit of pids");
    }
    for (const auto& done : run_each_way(fresh("true"))) {
        CHECK(done->warning == "");
    }
}
