// Nothing of one run reaches the next in a reused container.

#include "testing/rig.hpp"

using namespace testing;

TEST_CASE_FIXTURE(one_container_rig, "processes end with their run, and the container is kept") {
    run_stdout(reused("setsid sleep 500 & (nohup sleep 500 & ) ; bash -c 'kill -STOP $$' & sleep 0.1"));
    CHECK(run_stdout(reused("exec ps -e --no-headers -o comm")) == "guest\nps\n");
    CHECK(runner.stats().containers_started == 1);
}

TEST_CASE_FIXTURE(one_container_rig, "files and IPC objects are wiped, and the container is kept") {
    const auto inspect =
        reused("ls -lA --time-style=+ /tmp /dev/shm /dev/mqueue ~/.cache .; ls -A ~; ipcs; stat -c %a /tmp ~ .");
    const auto before = run_stdout(inspect);
    run_stdout(reused(R"(set -e
        for place in /tmp /dev/shm ~ ~/.cache .; do
            mkdir -p $place/closed/in; touch $place/closed/in/f $place/.hidden; chmod 0 $place/closed/in $place/closed
            ln -s /etc $place/link
        done
        touch /dev/mqueue/queue; ipcmk -M 4096 -p 0; ipcmk -Q; ipcmk -S 2
        python3 -c 'import os
os.chdir("/tmp")
for _ in range(1200): os.mkdir("deep"); os.chdir("deep")  # Beyond PATH_MAX, and within the limit of AppArmor.'
        chmod 0 /tmp .)"));
    CHECK(run_stdout(inspect) == before);
    CHECK(runner.stats().containers_started == 1);
}

TEST_CASE_FIXTURE(one_container_rig, "a command can neither change nor end the guest") {
    const auto inspect = reused("nice; ulimit -a; taskset -cp $$ | cut -d: -f2; ionice; chrt -p $$ | cut -d: -f2");
    const auto before = run_stdout(inspect);
    const auto tampering = run(reused(R"(
        prlimit --pid 1 --nofile=16:16; renice -n 10 -p 1; renice -n 10 -u 1000; taskset -p 1 1 >&2; ionice -c 3 -p 1
        chrt --idle -p 0 1; kill -STOP 1; kill -TERM 1; kill -KILL 1; echo x >/proc/1/fd/1; cat /proc/1/environ
        echo survived)"));
    CHECK(tampering->out.data == "survived\n");
    CHECK(run_stdout(inspect) == before);
    CHECK(runner.stats().containers_started == 1);
}

TEST_CASE_FIXTURE(rig, "a container is removed after a change that a reset cannot undo") {
    const auto first = run_stdout(reused(R"(echo $HOSTNAME; python3 -c 'import socket
server = socket.create_server(("127.0.0.1", 8123))
client = socket.create_connection(("127.0.0.1", 8123))
server.accept()[0].close()
client.close()')"));
    const auto second =
        run_stdout(reused(R"(echo $HOSTNAME; python3 -c 'import socket; socket.socket().bind(("127.0.0.1", 8123))')"));
    CHECK(first != second);
}

TEST_CASE_FIXTURE(one_container_rig,
                  "chosen times, flags on stdin and the autogroup's priority do not reach the next run") {
    const auto inspect = reused(R"(stat -c %y /tmp ~ ~/.cache . | grep -c ^2001; grep flags /proc/self/fdinfo/0
        cut -d' ' -f2- /proc/self/autogroup)");
    const auto before = run_stdout(inspect);
    run_stdout(reused(R"(touch -d 2001-02-03 /tmp ~ ~/.cache .
        python3 -c 'import fcntl, os; fcntl.fcntl(0, fcntl.F_SETFL, os.O_APPEND)')"));
    CHECK(run_stdout(inspect) == before);
    CHECK(runner.stats().containers_started == 1);
    // The kernel takes one such change in 100 ms, from all users together.
    run_stdout(reused("until echo 17 >/proc/self/autogroup; do sleep .1; done"));
    CHECK(run_stdout(inspect) == before);
}

TEST_CASE_FIXTURE(one_container_rig, "a death by memory belongs to its own run") {
    const auto first = run(reused("tail /dev/zero; echo went on").memory(128UL << 20U));
    CHECK(first->exit_code == 0);
    CHECK_FALSE(first->succeeded());
    CHECK(first->out.data == "went on\n");
    CHECK(first->oom_killed);
    const auto second = run(reused("kill -KILL $$").memory(128UL << 20U));
    CHECK(second->status == status::signaled);
    CHECK_FALSE(second->oom_killed);
    CHECK(second->peak_memory_bytes < 30UL << 20U);
    CHECK(runner.stats().containers_started == 1);
}

TEST_CASE_FIXTURE(rig, "the run after one that used up the pids works") {
    const auto spawned = run(reused(R"(python3 -c 'import os
count = 0
try:
    while count < 500:
        os.posix_spawn("/bin/sleep", ["sleep", "500"], {})
        count += 1
except OSError:
    print(count)')"));
    CHECK(std::stoi(spawned->out.data) > 90);
    CHECK(std::stoi(spawned->out.data) < 100);
    CHECK(run_stdout(reused("echo fine | cat")) == "fine\n");
}

TEST_CASE_FIXTURE(rig, "only runs with one key share a container") {
    const folder work;
    const auto base = reused("echo $HOSTNAME");
    const auto first = run_stdout(base);
    CHECK(run_stdout(request{base}.env("A", "b").timeout(9s)) == first);
    CHECK(run_stdout(request{base}.tenant("other")) != first);
    CHECK(run_stdout(request{base}.pids(50)) != first);
    CHECK(run_stdout(request{base}.isolation(isolation::fresh)) != first);
    const auto writable = run_stdout(request{base}.workspace(work.path()));
    CHECK(writable != first);
    CHECK(run_stdout(request{base}.workspace(work.path(), access::read_only)) != writable);
    CHECK(run_stdout(reused("echo ${A-unset} $HOSTNAME")) == "unset " + first);
}
