// Runs on the real engine, through a client that makes it look or act like that of another platform.

#include "testing/faults.hpp"

#include <unistd.h>

using namespace testing;

namespace {

/// Returns options whose engine answers `info` as changed by a jq filter. The arguments of `run` go to the file "run".
options with_info(const folder& client_folder, const std::string& filter) {
    return with_client_script(client_folder,
                              R"(info) docker "$@" | jq -c ')" + filter + R"('; exit ;; run) echo "$@" >run ;;)");
}

options with_run_flag(const folder& client_folder, const std::string& flag) {
    return with_client_script(client_folder, "run) set -- run " + flag + R"( "${@:2}" ;;)");
}

} // namespace

TEST_CASE("a soft limit of 1,024 open files is raised, for commands and for the program") {
    const folder client_folder;
    CHECK(rig{with_run_flag(client_folder, "--ulimit=nofile=1024:5000")}.run_stdout(reused("ulimit -n")) == "5000\n");
    const auto report = output_of("ulimit -Sn 1024; ulimit -Hn 2000; cofferdam doctor");
    CHECK_HAS(report, "note  open files of this program: only up to 2000.");
    CHECK_HAS(report, "open files of a command: ");
}

TEST_CASE("under the snap, commands still cannot gain privileges") {
    const folder client_folder;
    rig fixture{with_info(client_folder, R"(.DockerRootDir = "/var/snap/docker/common/var-lib-docker")")};
    for (const auto& req : {fresh("grep NoNewPrivs /proc/self/status"), cleaned("grep NoNewPrivs /proc/self/status")}) {
        CHECK(fixture.run_stdout(req) == "NoNewPrivs:\t1\n");
        CHECK_FALSE(contains(client_folder.read("run"), "no-new-privileges"));
    }
}

TEST_CASE("a guest that may not send signals refuses to serve") {
    const folder client_folder;
    const auto profile = client_folder.write("profile", R"({"defaultAction": "SCMP_ACT_ALLOW",
        "syscalls": [{"names": ["kill"], "action": "SCMP_ACT_ERRNO"}]})");
    const auto done = rig{with_run_flag(client_folder, "--security-opt=seccomp=" + profile)}.run(fresh("echo ran"));
    CHECK(done->code == errc::start_failed);
    CHECK_HAS(done->error, "keep it from stopping commands");
    CHECK(done->out.data == "");
}

TEST_CASE("under SELinux no file of the workspace is mounted, and its changes come back") {
    const folder client_folder;
    const folder work;
    work.write("in", "text");
    rig fixture{with_info(client_folder, R"(.SecurityOptions += ["name=selinux"])")};
    fixture.run_stdout(fresh("cp in out; getent hosts localhost").workspace(work.path()));
    CHECK(work.read("out") == "text");
    CHECK_FALSE(contains(client_folder.read("run"), "type=bind"));
}

TEST_CASE("on a rootless engine, a workspace keeps an owner whose id is above the subordinate ones") {
    const folder client_folder;
    const folder work;
    output_of("as_root chown 1500000:1500000 " + work.path() + " && as_root chmod 777 " + work.path());
    rig fixture{with_info(client_folder, R"(.SecurityOptions += ["name=rootless"])")};
    CHECK(fixture.run_stdout(fresh("id -u | tee id").workspace(work.path())) == "1000\n");
    CHECK(output_of("stat -c %u " + (work / "id")) == (::getuid() == 0 ? "1500000\n" : output_of("id -u")));
}

TEST_CASE("an engine that cannot limit swap still limits memory, and each run says so") {
    const folder client_folder;
    rig fixture{with_info(client_folder, ".SwapLimit = false")};
    for (int turn = 0; turn < 2; ++turn) {
        const auto done = fixture.run(reused("cd /sys/fs/cgroup; cat memory.max || cat memory/memory.limit_in_bytes"));
        CHECK(stdout_of(done) == "536870912\n");
        REQUIRE(done->warnings.size() == 1);
        CHECK(done->warnings.front().code == warning_code::swap_unlimited);
    }
    CHECK_FALSE(contains(client_folder.read("run"), "--memory-swap"));
}

TEST_CASE("a limit that the engine accepts and does not apply refuses the run, until it is turned off") {
    const folder client_folder;
    rig fixture{with_client_script(client_folder, R"(run) set -- "${@/--cpus=*/--cpus=0}" ;;)")};
    const auto done = fixture.run(fresh("echo ran"));
    CHECK(done->code == errc::limit_unenforceable);
    CHECK_HAS(done->error, "'--cpus none'");
    CHECK(done->out.data == "");
    CHECK(fixture.run_stdout(fresh("echo ran").cpus(std::nullopt)) == "ran\n");
}

TEST_CASE("a controller that the runtime finds missing is a limit that cannot be enforced") {
    const folder client_folder;
    rig fixture{with_client_script(
        client_folder, "run) echo 'crun: the requested cgroup controller `cpu` is not available' >&2; exit 126 ;;")};
    const auto done = fixture.run(fresh("true"));
    CHECK(done->code == errc::limit_unenforceable);
    CHECK_HAS(done->error, "cpu cgroup controller");
}

TEST_CASE("clean isolation works for an account with the id 1000, which commands have too") {
    CHECK(output_of(R"sh(set -e; cp "$(command -v cofferdam)" .; chmod a+rx .
        socket=$(docker context inspect --format '{{.Endpoints.docker.Host}}')
        as_root setpriv --reuid 1000 --regid 1000 --groups "$(stat -Lc %g "${socket#unix://}")" \
            env HOME=/nonexistent "DOCKER_HOST=$socket" ./cofferdam run --isolation clean \
            -c 'stat -c %u /dev/cofferdam; ! touch -c /dev/cofferdam && ! chmod 600 /dev/cofferdam')sh") == "1000\n");
}

TEST_CASE("doctor fails a limit for which a run was refused, whatever the engine claims") {
    const auto done = shell(R"(printf '#!/bin/bash\nexec docker "${@/--cpus=*/--cpus=0}"' >client; chmod +x client
        cofferdam doctor --docker ./client --runtime io.containerd.runc.v2)");
    CHECK(done.code == 1);
    CHECK_HAS(done.out, "FAIL  CPU limit: the engine cannot enforce the CPU limit");
}

TEST_CASE("a batch's sandboxes have the room that the engine's machine has") {
    const auto done = shell(R"(printf '#!/bin/sh\n[ $1 = info ] || exec docker "$@"
            docker "$@" | jq -c ".MemTotal = 1500000000"' >client; chmod +x client
        printf '{"sandbox": "%s", "script": ":"}\n' a b | cofferdam batch --docker ./client --jobs 1 | jq -r .error)");
    CHECK_HAS(done.out, "null\nline 2: there is room for 1 open sandboxes");
}
