#include "guest/environment/cgroup.hpp"

#include <algorithm>

#include <sys/sysinfo.h>
#include <unistd.h>

namespace cofferdam::guest {

cgroup::cgroup(std::string mount) : mount_(std::move(mount)) {}

descriptor cgroup::open(const char* version_2_name, const char* version_1_name) const {
    return open_for_reading(mount_ + '/' + (version_2_ ? version_2_name : version_1_name));
}

protocol::missing_limits cgroup::find_missing_limits() const {
    const auto lacks = [this](const char* version_2_name, const char* version_1_name) {
        const auto file = open(version_2_name, version_1_name);
        // No limit reads as "max", as -1, or as nearly 2^63. In v2, a controller that is not enabled has no files.
        return file ? leading_number(read_short(file)).value_or(UINT64_MAX) >= 1ULL << 62U : version_2_;
    };
    struct sysinfo machine{};
    const bool has_swap = ::sysinfo(&machine) == 0 && machine.totalswap > 0;
    const bool v1_counts_no_swap =
        !version_2_ && memory_stat_ && !open_for_reading(mount_ + "/memory/memory.memsw.limit_in_bytes");
    return {.memory = lacks("memory.max", "memory/memory.limit_in_bytes"),
            .swap = has_swap && (v1_counts_no_swap || lacks("memory.swap.max", "memory/memory.memsw.limit_in_bytes")),
            .cpu = lacks("cpu.max", "cpu/cpu.cfs_quota_us"),
            .pids = lacks("pids.max", "pids/pids.max")};
}

bool cgroup::kills_all_on_oom() const {
    return read_short(open_for_reading(mount_ + "/memory.oom.group")).starts_with('1');
}

usage_counters cgroup::counters() const {
    const auto cpu = read_short(cpu_usage_);
    return {.oom_kills = number_after(read_short(memory_events_), "oom_kill").value_or(0),
            .cpu_us = version_2_ ? number_after(cpu, "usage_usec").value_or(0) : leading_number(cpu).value_or(0) / 1000,
            .refused_forks = number_after(read_short(pids_events_), "max").value_or(0),
            .peak_charge = memory_peak_ ? leading_number(read_short(memory_peak_)).value_or(0) : 0};
}

std::uint64_t cgroup::process_count() const {
    return leading_number(read_short(pids_current_)).value_or(0);
}

std::uint64_t cgroup::kernel_memory() const {
    return (version_2_ ? number_after(read_short(memory_stat_), "slab") : leading_number(read_short(kernel_memory_)))
        .value_or(0);
}

cgroup::memory_sample cgroup::sample_memory() {
    const auto stat = read_all(memory_stat_);
    const auto field = [&](const char* name) { return number_after(stat, name).value_or(0); };
    // A huge page is as many pages as a page has entries of a page table.
    const auto page = static_cast<std::uint64_t>(::getpagesize());
    const auto huge_page = page * (page / sizeof(std::uint64_t));
    const auto shared = field("shmem");
    const auto anonymous = field(version_2_ ? "anon" : "rss");
    const memory_sample sample{.anonymous = anonymous,
                               .in_use = anonymous + shared,
                               .other = std::max(field("file"), shared) - shared + field("kernel"),
                               .faulted = (field("pgfault") * page) + (field("thp_fault_alloc") * huge_page)};
    highest_other_ = std::max(highest_other_, sample.other);
    return sample;
}

std::uint64_t cgroup::memory_in_use() {
    return sample_memory().in_use;
}

void cgroup::begin_peak_estimate() {
    if (memory_peak_) {
        highest_other_ = 0;
        before_job_ = sample_memory();
    }
}

std::uint64_t cgroup::peak_memory_since(const usage_counters& before) {
    const auto peak = memory_peak_ ? leading_number(read_short(memory_peak_)).value_or(0) : 0;
    if (peak <= before.peak_charge) {
        return 0;
    }
    const auto faulted = sample_memory().faulted - before_job_.faulted;
    return std::min(peak - std::min(peak, highest_other_), before_job_.in_use + faulted);
}

} // namespace cofferdam::guest
