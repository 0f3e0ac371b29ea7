// What the guest reads from cgroup v2's files. A folder stands in for them; scripts/test-platforms has the real ones.

#include "guest/environment/cgroup.hpp"

#include "testing/shell.hpp"

#include <unistd.h>

using namespace testing;
using cofferdam::guest::cgroup;

namespace {

constexpr std::uint64_t mebibyte = 1UL << 20U;

struct cgroup_files : folder {
    cgroup_files() {
        write("cgroup.controllers", "cpu memory pids\n");
        set_memory(2, 0, 0);
    }

    /// All in MiB. The memory in use is always 1.
    void set_memory(std::uint64_t peak, std::uint64_t file_cache, std::uint64_t faulted) const {
        write("memory.peak", std::to_string(peak * mebibyte) + '\n');
        write("memory.stat", "anon " + std::to_string(mebibyte) + "\nfile " + std::to_string(file_cache * mebibyte) +
                                 "\nkernel 0\nshmem 0\npgfault " +
                                 std::to_string(faulted * mebibyte / static_cast<std::uint64_t>(::getpagesize())));
    }
};

} // namespace

TEST_CASE_FIXTURE(cgroup_files, "the verdicts and the CPU time are the kernel's counters") {
    write("memory.events", "low 0\nhigh 0\nmax 90\noom 4\noom_kill 3\noom_group_kill 0\n");
    write("cpu.stat", "usage_usec 1500\nuser_usec 1000\n");
    write("pids.events", "max 7\n");
    const auto counters = cgroup{path()}.counters();
    CHECK(counters.oom_kills == 3);
    CHECK(counters.cpu_us == 1500);
    CHECK(counters.refused_forks == 7);
}

TEST_CASE_FIXTURE(cgroup_files, "a limit is missing if it is max, or if its controller is not enabled") {
    write("memory.max", "536870912\n");
    write("cpu.max", "max 100000\n");
    const auto missing = cgroup{path()}.find_missing_limits();
    CHECK_FALSE(missing.memory);
    CHECK(missing.cpu);
    CHECK(missing.pids);

    const folder not_mounted;
    CHECK_FALSE(cgroup{not_mounted.path()}.find_missing_limits().pids);
}

TEST_CASE_FIXTURE(cgroup_files, "the peak between two samples is the kernel's, less the file cache") {
    cgroup group{path()};
    const auto peak_of_job = [&](std::uint64_t peak, std::uint64_t file_cache, std::uint64_t faulted) {
        group.begin_peak_estimate();
        const auto before = group.counters();
        set_memory(peak, file_cache, faulted);
        return group.peak_memory_since(before) / mebibyte;
    };
    CHECK(peak_of_job(110, 10, 150) == 100);
    // The kernel's figure is still that of the job before.
    CHECK(peak_of_job(110, 10, 200) == 0);
    // A large file was written and deleted.
    CHECK(peak_of_job(400, 10, 205) == 6);
}
