// What doctor concludes from the output of its probe script. Nothing here needs an engine.

#include "cli/doctor_checks.hpp"

#include "testing/shell.hpp"

using namespace cofferdam;

namespace {

constexpr const char* limited_cgroup_v1 = "memory.limit_in_bytes:536870912\nmemory.memsw.limit_in_bytes:536870912\n"
                                          "cpu.cfs_quota_us:100000\ncpu.cfs_period_us:100000\npids.max:100\n";
constexpr const char* limited_cgroup_v2 =
    "memory.max:536870912\nmemory.swap.max:0\nmemory.oom.group:0\ncpu.max:100000 100000\npids.max:100\n";
constexpr const char* unlimited_cgroup_v1 =
    "memory.limit_in_bytes:9223372036854771712\nmemory.memsw.limit_in_bytes:9223372036854771712\n"
    "cpu.cfs_quota_us:-1\ncpu.cfs_period_us:100000\npids.max:max\n";
constexpr const char* unlimited_cgroup_v2 = "memory.max:max\nmemory.swap.max:max\ncpu.max:max 100000\npids.max:max\n";
constexpr std::array limit_subjects{"memory limit", "CPU limit", "pids limit"};

/// An engine that claims everything, and a trial run that has succeeded.
struct doctor_fixture {
    doctor_fixture() {
        info.limits_memory = info.limits_swap = info.limits_cpu = info.limits_pids = info.filters_system_calls = true;
        trial.status = status::exited;
        trial.exit_code = 0;
        trial.sandboxed = true;
    }

    std::string report(const std::string& probe_output, error_code error = {}) {
        trial.out.data = probe_output;
        std::string text;
        for (const auto& entry : cli::diagnose(runner_options, settings, info, error, trial)) {
            text += entry.line() + '\n';
        }
        return text;
    }

    /// Returns the subjects of the "ok" lines.
    std::string confirmed(const std::string& probe_output, error_code error = {}) {
        trial.out.data = probe_output;
        std::vector<std::string> subjects;
        for (const auto& entry : cli::diagnose(runner_options, settings, info, error, trial)) {
            if (entry.severity == cli::finding::level::ok) {
                subjects.push_back(entry.subject);
            }
        }
        return join(subjects);
    }

    options runner_options;
    request::settings settings;
    engine_info info;
    result trial;
};

} // namespace

TEST_CASE_FIXTURE(doctor_fixture, "limits that are seen are ok, and missing ones fail, on both cgroup versions") {
    for (const std::string subject : limit_subjects) {
        for (const char* output : {limited_cgroup_v1, limited_cgroup_v2}) {
            CHECK_HAS(report(output), "ok    " + subject + ": enforced");
        }
        for (const char* output : {unlimited_cgroup_v1, unlimited_cgroup_v2}) {
            CHECK_HAS(report(output), "FAIL  " + subject + ": not enforced: the container has no limit");
        }
    }
    CHECK_HAS(report("pids.max:101"), "FAIL  pids limit: not enforced: the container has 101 processes instead of 100");
    CHECK_HAS(report("memory.limit_in_bytes:4096\nmemory.memsw.limit_in_bytes:8192"), "FAIL  swap limit");
    settings.cpus = 0.3333;
    CHECK_HAS(report("cpu.max:33330 100000"), "ok    CPU limit");
}

TEST_CASE_FIXTURE(doctor_fixture, "what is only claimed is a note that says who claims it") {
    for (const auto engine : {engine_kind::kubernetes, engine_kind::docker_cli}) {
        runner_options.engine = engine;
        for (const char* output : {"", "pids.max:\nmemory.max:1x\ncpu.max:5 0\nudp:bash: No such file or directory"}) {
            CHECK(confirmed(output) == "engine, image, sandbox");
            CHECK_FALSE(contains(report(output), "FAIL"));
        }
    }
    CHECK_HAS(report(""), "note  pids limit: not visible from inside the container; the engine reports");
    CHECK_HAS(report(""), "note  seccomp: not visible from inside the container; the engine reports");
}

TEST_CASE_FIXTURE(doctor_fixture, "a trial that did not run in a container confirms nothing") {
    trial.sandboxed = false;
    CHECK(confirmed(limited_cgroup_v2) == "engine");
    trial = {};
    info.limits_pids = false;
    CHECK(confirmed("", errc::limit_unenforceable) == "engine");
    CHECK_HAS(report("", errc::limit_unenforceable), "FAIL  pids limit: not enforced, so runs are refused");
}

TEST_CASE_FIXTURE(doctor_fixture, "unlimited swap is a note, which advises swapaccount=1 only where that can help") {
    CHECK_HAS(report(limited_cgroup_v1), "ok    swap limit: enforced");
    CHECK_HAS(report(limited_cgroup_v2), "ok    swap limit: enforced");
    info.limits_swap = false;
    info.cgroup_version = 1;
    CHECK_HAS(report(""), "note  swap limit: not enforced");
    CHECK_HAS(report(""), "swapaccount=1");
    info.limits_memory = false;
    CHECK_FALSE(contains(report(""), "swapaccount=1"));
    info.limits_memory = true;
    info.cgroup_version = 2;
    CHECK_HAS(report(""), "Turn swap off");
}

TEST_CASE_FIXTURE(doctor_fixture, "a read-only /dev/shm fails, and SELinux and the snap are named") {
    info.selinux = info.snap = true;
    for (const char* line : {"FAIL  shared memory: ", "note  SELinux: ", "note  snap: "}) {
        CHECK_HAS(report("shm:0\n"), line);
    }
    CHECK_FALSE(contains(report("shm:1\n"), "FAIL"));
}

TEST_CASE_FIXTURE(doctor_fixture, "a limit that is turned off, or that another kernel may hide, does not fail") {
    settings.pids.reset();
    CHECK_HAS(report(unlimited_cgroup_v2), "note  pids limit: turned off");
    runner_options.runtime = "runsc";
    CHECK_HAS(report(unlimited_cgroup_v2), "the runtime 'runsc' may enforce it from outside");
    CHECK_FALSE(contains(report(unlimited_cgroup_v2), "FAIL"));
}

TEST_CASE_FIXTURE(doctor_fixture, "the guest's own seccomp filters do not count as the engine's profile") {
    CHECK_HAS(report("status:Seccomp_filters:\t1"), "note  seccomp");
    CHECK_HAS(report("status:Seccomp_filters:\t2"), "ok    seccomp");
    runner_options.engine = engine_kind::kubernetes;
    CHECK_HAS(report("status:Seccomp_filters:\t2"), "note  seccomp");
    CHECK_HAS(report("status:Seccomp_filters:\t3"), "ok    seccomp");
}

TEST_CASE_FIXTURE(doctor_fixture, "the gaps of a pod are judged by what a command sees") {
    runner_options.engine = engine_kind::kubernetes;
    const auto closed = report("udp:bash: socket: Permission denied\nbash: line 1: /dev/udp: Permission denied\n"
                               "limits:Max processes    101   101   processes\nmemory.oom.group:0\n"
                               "memory.swap.max:max\nmeminfo:SwapTotal:   0 kB\n");
    for (const char* line :
         {"ok    network-policy", "ok    pids", "ok    oom-group", "note  node's log", "note  swap limit"}) {
        CHECK_HAS(closed, line);
    }
    const std::string open = "udp:opened\nlimits:Max processes  101  unlimited  processes\nmemory.oom.group:1\n";
    for (const char* line : {"FAIL  network-policy", "FAIL  pids", "note  oom-group: running out of memory ends"}) {
        CHECK_HAS(report(open), line);
    }
    runner_options.kubernetes.accepted_gaps = {"pids"};
    CHECK_HAS(report(open), "note  pids: accepted");
}
