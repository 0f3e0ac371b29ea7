// Each setting, as seen from inside the container.

#include "testing/rig.hpp"

#include <csignal>

using namespace testing;

namespace {

std::string status_field(const std::string& name) {
    return "awk '$1 == \"" + name + ":\" { print $2 }' /proc/self/status";
}

/// Prints memory, swap beyond it, CPU quota and pids, on either version of cgroups.
constexpr const char* read_limits = R"(cd /sys/fs/cgroup
    if [[ -f memory.max ]]; then
        echo $(<memory.max) $(<memory.swap.max) $(<cpu.max) $(<pids.max)
    else
        memory=$(<memory/memory.limit_in_bytes)
        echo $memory $(($(<memory/memory.memsw.limit_in_bytes) - memory)) \
            $(<cpu/cpu.cfs_quota_us) $(<cpu/cpu.cfs_period_us) $(<pids/pids.max)
    fi)";

} // namespace

TEST_CASE_FIXTURE(rig, "a command has no privileges") {
    CHECK(run_stdout(reused("id -u; id -G")) == "1000\n1000\n");
    for (const char* set : {"CapEff", "CapPrm", "CapBnd", "CapAmb"}) {
        CHECK(run_stdout(reused(status_field(set))) == "0000000000000000\n");
    }
    CHECK(run_stdout(reused(status_field("NoNewPrivs"))) == "1\n");
    CHECK(run_stdout(reused(status_field("Seccomp"))) == "2\n");
    CHECK(run_stdout(reused("ulimit -c")) == "0\n");
}

TEST_CASE_FIXTURE(rig, "the root is read-only, and only the scratch folders can be written") {
    CHECK(run_stdout(reused(R"(awk '$2 == "/" { print substr($4, 1, 3) }' /proc/mounts)")) == "ro,\n");
    CHECK_HAS(run(reused("touch /var/x"))->err.data, "Read-only file system");
    CHECK(run_stdout(reused("awk '{ print $2 }' /proc/mounts | while read -r path; do "
                            "if [[ -d $path && -w $path ]]; then echo $path; fi; done | sort")) ==
          "/dev/mqueue\n/dev/shm\n/home/agent\n/home/agent/.cache\n/home/agent/workspace\n/tmp\n/var/tmp\n");
    CHECK(run_stdout(reused(R"(awk '$2 == "/.cofferdam" { print substr($4, 1, 3) }' /proc/mounts)")) == "ro,\n");
}

TEST_CASE_FIXTURE(rig, "scratch folders are small, in memory, nosuid and nodev") {
    for (const std::string path :
         {"/tmp", "/var/tmp", "/home/agent", "/home/agent/.cache", "/home/agent/workspace", "/dev/shm"}) {
        const auto mount = run_stdout(reused("grep ' " + path + " ' /proc/mounts"));
        for (const char* part : {" tmpfs ", "nosuid", "nodev", "size=65536k"}) {
            CHECK_HAS(mount, part);
        }
    }
    CHECK_HAS(run(fresh("head -c 2M /dev/zero >/tmp/big").scratch_size(1UL << 20U))->err.data, "No space left");
    CHECK(run(fresh("cp /bin/true /tmp/t; /tmp/t").scratch_executable(false))->exit_code == 126);
}

TEST_CASE_FIXTURE(rig, "the only network is loopback") {
    CHECK(run_stdout(reused("ls /sys/class/net; tail -n +2 /proc/net/route | wc -l")) == "lo\n0\n");
}

TEST_CASE_FIXTURE(rig, "the cgroup holds the limits") {
    CHECK(run_stdout(fresh(read_limits)) == "536870912 0 100000 100000 100\n");
    CHECK(run_stdout(fresh(read_limits).memory(100UL << 20U).cpus(0.25).pids(33)) == "104857600 0 25000 100000 33\n");
    // Podman is given the most processes that Linux can have. On cgroup v2, systemd has a default of its own.
    const bool is_version_2 = run(fresh("test -f /sys/fs/cgroup/cgroup.controllers"))->succeeded();
    const auto unlimited = run_stdout(fresh(read_limits).memory(std::nullopt).cpus(std::nullopt).pids(std::nullopt));
    const auto pids = unlimited.substr(unlimited.rfind(' ') + 1);
    CHECK_MESSAGE((pids == "max\n" || pids == "4194304\n" || (is_version_2 && std::stoi(pids) > 1000)), unlimited);
}

TEST_CASE_FIXTURE(rig, "only the guest and the command count towards the pids limit") {
    CHECK(run_stdout(fresh("cd /sys/fs/cgroup; [[ -f pids.current ]] || cd pids; read count <pids.current; echo $count")
                         .pids(2)) == "2\n");
}

TEST_CASE_FIXTURE(rig, "files may have a size limit") {
    CHECK(run_stdout(reused("ulimit -Hf").file_size(1UL << 30U)) == "1048576\n");
    CHECK(run(reused("exec head -c 5000 /dev/zero >/tmp/f").file_size(4096))->signal == SIGXFSZ);
}

TEST_CASE_FIXTURE(rig, "the engine keeps no log of the output") {
    run_stdout(reused("echo secret"));
    if (engine_name() == "oci") {
        CHECK(shell("grep -r secret $STORE/work/" + own_containers()).out == "");
    } else {
        CHECK(output_of("docker inspect --format '{{.HostConfig.LogConfig.Type}}' " + own_containers()) == "none\n");
    }
}

TEST_CASE("neither the host's environment nor the client's proxy settings come in") {
    const auto done = shell(R"(
        echo '{"proxies": {"default": {"httpProxy": "http://leak", "httpsProxy": "http://leak", "noProxy": "leak",
                                       "ftpProxy": "http://leak", "allProxy": "http://leak"}}}' >config.json
        DOCKER_CONFIG=$PWD SECRET=leak http_proxy=http://leak cofferdam run --engine $ENGINE -- env | cut -d= -f1 |
            grep -vxE 'NODE_VERSION|YARN_VERSION|container' | LC_ALL=C sort | xargs)");
    CHECK(done.out == "GOMAXPROCS HOME HOSTNAME LANG MKL_NUM_THREADS NUMEXPR_NUM_THREADS OMP_NUM_THREADS "
                      "OPENBLAS_NUM_THREADS PATH PYTHON_CPU_COUNT RAYON_NUM_THREADS SHELL TERM USER\n");
}

#if defined(__x86_64__)
TEST_CASE_FIXTURE(one_container_rig, "i386 and x32 system calls cannot change the guest either") {
    // Each call prints 0 or its negated errno. `native` and `x32` use the syscall instruction, and `i386` int 0x80.
    const auto calls = run_stdout(reused(R"(python3 - <<'END'
import ctypes, mmap, struct
def call(entry, registers, number, *arguments):
    moves = b"".join(op + struct.pack("<I", value) for op, value in zip(registers, (number, *arguments)))
    page = mmap.mmap(-1, 4096, prot=7)
    page.write(b"\x53" + moves + entry + b"\x5b\xc3")
    return ctypes.CFUNCTYPE(ctypes.c_int)(ctypes.addressof(ctypes.c_char.from_buffer(page)))()
def native(*words): return call(b"\x0f\x05", (b"\xb8", b"\xbf", b"\xbe", b"\xba", b"\x41\xba"), *words)
def x32(number, *words): return native(0x40000000 | number, *words)
def i386(*words): return call(b"\xcd\x80", (b"\xb8", b"\xbb", b"\xb9", b"\xba", b"\xbe"), *words)
for abi, setpriority, prlimit, affinity in (native, 141, 302, 203), (x32, 141, 302, 203), (i386, 97, 340, 241):
    print(abi(setpriority, 0, 1, 5), abi(setpriority, 2, 0, 5), abi(prlimit, 1, 7, 0, 0), abi(affinity, 1, 0, 0))
print("own priority", i386(97, 0, 0, 5))
END)"));
    CHECK(calls == "-1 -1 -1 -1\n-1 -1 -1 -1\n-1 -1 -1 -1\nown priority 0\n");
    CHECK(run_stdout(reused("nice")) == "0\n");
    CHECK(runner.stats().containers_started == 1);
}
#endif
