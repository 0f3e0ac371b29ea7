// What root can do on a writable root, and what it still cannot. scripts/test-kubernetes runs these in pods too.

#include "testing/sandbox_rig.hpp"
#include "testing/server.hpp"

#include <sys/stat.h>

using namespace testing;

namespace {

options root_options() {
    auto config = test_options();
    config.kubernetes.accepted_gaps = {"pids"};
    return config;
}

request as_root(std::string script) {
    return fresh(std::move(script)).user("root").writable_root();
}

struct root_sandbox : sandbox_rig {
    root_sandbox() : sandbox_rig(as_root(""), {}, root_options()) {}

    /// Returns those lines of `attempts` that succeed as commands.
    std::string successful_among(const std::string& attempts) {
        return stdout_of(run_in_sandbox(
            fresh(R"(while read -r line; do if bash -c "$line" </dev/null &>/dev/null; then echo "$line"; fi; done)")
                .input(attempts + '\n')));
    }
};

} // namespace

TEST_CASE_FIXTURE(root_sandbox, "root has a few capabilities, and each command may have a user of its own") {
    CHECK(sandbox_stdout("awk '/^(CapEff|CapBnd|NoNewPrivs|Seccomp):/ { print $2 }' /proc/self/status") ==
          "00000000a00404fb\n00000000a00404fb\n1\n2\n");
    CHECK(sandbox_stdout("groupadd team && useradd -m -G team ada && su ada -c whoami") == "ada\n");
    const auto describe =
        fresh("id -un; id -Gn; echo $USER ~; grep CapPrm /proc/self/status >/dev/stdout; touch ~/own; ! touch /etc/x")
            .user("ada");
    for (const auto& req : {describe, request{describe}.shell("ada's")}) {
        CHECK(stdout_of(run_in_sandbox(req)) == "ada\nada team\nada /home/ada\nCapPrm:\t0000000000000000\n");
    }
    CHECK(stdout_of(run_in_sandbox(fresh("cat").user("ada").shell("ada's").input("text"))) == "text");
    CHECK(run_in_sandbox(fresh("true").user("ada").file("/etc/x", ""))->code == boost::system::errc::permission_denied);
    CHECK_HAS(run_in_sandbox(fresh("true").user("nemo"))->error, "no user 'nemo'");

    const auto in_the_wrong_shell = run_in_sandbox(fresh("id").shell("ada's"));
    CHECK(in_the_wrong_shell->code == errc::invalid_request);
    CHECK_HAS(in_the_wrong_shell->error, "another user");

    CHECK_FALSE(get<file_report>(test_sandbox.async_write_file("/home/ada/own", "by root")).code);
    CHECK(sandbox_stdout("stat -c %U /home/ada/own") == "ada\n");
}

TEST_CASE_FIXTURE(root_sandbox, "root cannot reach the network") {
    const server on_host;
    CHECK(successful_among("curl -m 1 " + on_host.url + R"(
        python3 -c 'from socket import *; socket(AF_PACKET, SOCK_RAW)'
        python3 -c 'from socket import *; socket(AF_INET, SOCK_RAW, IPPROTO_ICMP)'
        python3 -c 'from socket import *; s = socket(); s.setsockopt(SOL_SOCKET, SO_BINDTODEVICE, b"eth0")'
        python3 -c 'from socket import *; import fcntl; fcntl.ioctl(socket(), 0x8914, b"lo".ljust(40, bytes(1)))'
        unshare --net true
        python3 -c 'from socket import *; socket()')") == "python3 -c 'from socket import *; socket()'\n");
    CHECK(on_host.count("opened") == 0);
}

TEST_CASE_FIXTURE(root_sandbox, "root cannot reach the host") {
    // The settings of the kernel are only opened, and nothing is written to them.
    CHECK(successful_among(R"(mount -t tmpfs none /mnt
        mount -o remount,rw /.cofferdam
        unshare --mount true
        mknod /tmp/device c 1 3
        : >>/proc/sys/kernel/core_pattern
        : >>/proc/sysrq-trigger
        : >>$(find /sys/fs/cgroup/ -maxdepth 2 -name pids.max | head -n 1)
        python3 -c 'from socket import *; socket(AF_UNIX).connect("/dev/cofferdam")'
        find /dev -type b | grep .
        hostname changed
        touch /etc/in-the-container)") == "touch /etc/in-the-container\n");
}

TEST_CASE("root leaves nothing of root's in a workspace, and no set-user-id program") {
    const folder work;
    rig fixture{root_options()};
    fixture.run_stdout(as_root("cp /bin/true tool && chown 0:0 tool && chmod 6755 tool").workspace(work.path()));
    struct stat of_folder{};
    struct stat of_file{};
    REQUIRE(::stat(work.path().c_str(), &of_folder) == 0);
    REQUIRE(::stat((work / "tool").c_str(), &of_file) == 0);
    CHECK(of_file.st_uid == of_folder.st_uid);
    CHECK((of_file.st_mode & 07777U) == 0755U);
}

TEST_CASE_FIXTURE(root_sandbox, "root cannot stop or replace the guest") {
    sandbox_stdout("for signal in {1..64}; do kill -$signal 1; done");
    CHECK(successful_among(R"(cp /bin/true /.cofferdam/guest
        rm /.cofferdam/guest
        mv /.cofferdam /moved
        cat /proc/1/exe
        : </proc/1/mem
        python3 -c 'import ctypes; exit(ctypes.CDLL(None).ptrace(16, 1, 0, 0))'
        prlimit --pid 1 --nofile=3
        renice 19 1
        /.cofferdam/guest container
        test -x /.cofferdam/guest)") == "test -x /.cofferdam/guest\n");
    // Root can make the guest the first process to be killed for memory, but not for long.
    sandbox_stdout(R"(score=$(</proc/1/oom_score_adj); echo 1000 >/proc/1/oom_score_adj
        until (($(</proc/1/oom_score_adj) < 1000)); do sleep .01; done)");

    sandbox_stdout("rm -rf /usr /etc/passwd; true");
    CHECK_FALSE(get<file_report>(test_sandbox.async_write_file("/still", "served")).code);
    CHECK(get<file_report>(test_sandbox.async_read_file("/still")).data == "served");
}

TEST_CASE_FIXTURE(root_sandbox, "root cannot forge a result") {
    CHECK(successful_among(R"(: >/proc/1/fd/1
        : </proc/1/fd/0
        python3 -c 'import ctypes, os; exit(ctypes.CDLL(None).syscall(438, os.pidfd_open(1), 1, 0) < 0)'
        : >/proc/self/fd/1)") == ": >/proc/self/fd/1\n");
    // This is a `finished` frame with every field zero.
    const auto forged = run_in_sandbox(fresh(R"(for fd in /proc/self/fd/*; do
        { printf '\120\0\0\0\33'; head -c 80 /dev/zero; } >$fd; done 2>/dev/null; exit 7)"));
    CHECK(forged->exit_code == 7);
    CHECK(forged->out.data.size() >= 85);

    // A file operation runs in a copy of the guest.
    sandbox_stdout("ln -s /proc/self/mem /tmp/innocent");
    CHECK(get<file_report>(test_sandbox.async_read_file("/tmp/innocent")).code ==
          boost::system::errc::permission_denied);

    // The guest must not open its own stream to the host in place of these files, nor block on them.
    sandbox_stdout(
        "ln -sf /proc/self/fd/1 /dev/null; rm /etc/group; mkfifo /etc/group; ln -sf /proc/self/fd/0 /etc/passwd");
    CHECK(run_in_shell("(exit 5)")->exit_code == 5);
    CHECK_HAS(run_in_sandbox(fresh("true").user("nobody"))->error, "cannot be read");
}

TEST_CASE_FIXTURE(root_sandbox, "root cannot outlive its timeout, under any user or session") {
    const std::string hide = R"(trap '' TERM; ulimit -x 5 2>/dev/null
        setsid sleep 601 & setpriv --reuid 65534 --regid 65534 --clear-groups setsid sleep 601 &
        su nobody -s /bin/sh -c 'sleep 601 &'; sleep 601 &
        until (($(pgrep -cfx 'sleep 601') == 4)); do sleep .01; done; echo hidden; sleep 601)";
    for (const auto& req : {fresh(hide), fresh(hide).shell("main")}) {
        with_enough_time(1s, [&](auto limit) {
            const auto done = run_in_sandbox(request{req}.timeout(limit));
            CHECK(done->status == status::timed_out);
            CHECK(sandbox_stdout("pgrep -cfx 'sleep 601'; true") == "0\n");
            return done->out.data == "hidden\n";
        });
    }
    CHECK(run_in_sandbox(fresh("setsid sleep 601 & sleep 601").user("nobody").timeout(300ms))->status ==
          status::timed_out);
    CHECK(sandbox_stdout("pgrep -cfx 'sleep 601'; true") == "0\n");
    CHECK(run(as_root(hide).timeout(500ms))->status == status::timed_out);
}

TEST_CASE("the default image runs as built, as its own user") {
    rig fixture{root_options()};
    CHECK(fixture.run_stdout(fresh("id -un; touch ~/a /dev/shm/a; echo $PWD ${USER-none}").as_built()) ==
          "agent\n/home/agent/workspace none\n");
    CHECK(fixture.run_stdout(fresh("whoami; touch ~/a").user("4321")) == "agent4321\n");
}
