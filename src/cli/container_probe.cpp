#include "cli/container_probe.hpp"

#include "base/text.hpp"

#include <algorithm>
#include <charconv>

namespace cofferdam::cli {

// The roots of the cgroup mounts are the container's own cgroup. Opening /dev/udp makes a socket and sends nothing.
const std::string_view probe_script = R"sh(
LC_ALL=C
show() {
    if [ -r "$1" ]; then
        while IFS= read -r line; do echo "${1##*/}:$line"; done <"$1"
    fi
}
for file in memory.max memory.swap.max memory.oom.group cpu.max pids.max memory/memory.limit_in_bytes \
    memory/memory.memsw.limit_in_bytes cpu/cpu.cfs_quota_us cpu/cpu.cfs_period_us pids/pids.max; do
    show "/sys/fs/cgroup/$file"
done
for file in self/status self/limits meminfo; do
    show "/proc/$file"
done
if [ -w /dev/shm ]; then echo shm:1; else echo shm:0; fi
if [ -n "$COFFERDAM_PROBE_UDP" ] && [ -n "$BASH_VERSION" ]; then
    printf udp:
    if true 2>&1 3</dev/udp/127.0.0.1/9; then echo opened; fi
fi
exit 0
)sh";

namespace {

/// Returns the rest of the first line that begins with `prefix`, or an empty string.
std::string_view rest_of_line(std::string_view output, std::string_view prefix) {
    while (!output.empty()) {
        const auto line = output.substr(0, output.find('\n'));
        if (line.starts_with(prefix)) {
            return line.substr(prefix.size());
        }
        output.remove_prefix(std::min(line.size() + 1, output.size()));
    }
    return {};
}

/// Returns the number in a column of the line that begins with `prefix`. Columns are counted from 0, after the prefix.
std::optional<std::uint64_t> probed_number(std::string_view output, std::string_view prefix, int column = 0) {
    auto rest = rest_of_line(output, prefix);
    std::string_view word;
    for (int i = 0; i <= column; ++i) {
        rest.remove_prefix(std::min(rest.find_first_not_of(" \t"), rest.size()));
        word = rest.substr(0, rest.find_first_of(" \t"));
        rest.remove_prefix(word.size());
    }
    if (word == "max" || word == "unlimited" || word == "-1") {
        return unlimited;
    }
    std::uint64_t number = 0;
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
    if (error != std::errc{} || end != word.data() + word.size()) {
        return std::nullopt;
    }
    // Cgroup v1 shows no memory limit as the largest multiple of the page size.
    return number >= 1ULL << 62U ? unlimited : number;
}

std::optional<std::uint64_t> millicpus(std::optional<std::uint64_t> quota, std::optional<std::uint64_t> period) {
    if (!quota || period.value_or(0) == 0) {
        return std::nullopt;
    }
    return *quota > unlimited / 1000 ? unlimited : *quota * 1000 / *period;
}

void read_cgroup_v1(std::string_view output, observations& seen) {
    if (const auto memory = probed_number(output, "memory.limit_in_bytes:")) {
        seen.memory_limit = memory;
        // Only cgroup v2 can kill a group.
        seen.oom_kills_group = false;
        if (const auto with_swap = probed_number(output, "memory.memsw.limit_in_bytes:")) {
            seen.swap_limit = *with_swap == unlimited ? unlimited : *with_swap - std::min(*with_swap, *memory);
        }
    }
    if (const auto quota = probed_number(output, "cpu.cfs_quota_us:")) {
        seen.millicpu_limit = millicpus(quota, probed_number(output, "cpu.cfs_period_us:"));
    }
}

} // namespace

observations parse_probe_output(std::string_view output) {
    observations seen;
    seen.memory_limit = probed_number(output, "memory.max:");
    seen.swap_limit = probed_number(output, "memory.swap.max:");
    seen.millicpu_limit = millicpus(probed_number(output, "cpu.max:"), probed_number(output, "cpu.max:", 1));
    if (const auto group = probed_number(output, "memory.oom.group:")) {
        seen.oom_kills_group = *group != 0;
    }
    read_cgroup_v1(output, seen);
    seen.pids_limit = probed_number(output, "pids.max:");
    seen.machine_swap = probed_number(output, "meminfo:SwapTotal:");
    seen.nproc_limit = probed_number(output, "limits:Max processes", 1);
    seen.descriptor_limit = probed_number(output, "limits:Max open files");
    if (const auto writable = probed_number(output, "shm:")) {
        seen.shared_memory_writable = *writable != 0;
    }
    seen.seccomp_filters = probed_number(output, "status:Seccomp_filters:");
    if (const auto udp = rest_of_line(output, "udp:"); udp == "opened" || contains(udp, "socket: Permission denied")) {
        seen.udp_refused = udp != "opened";
    }
    return seen;
}

} // namespace cofferdam::cli
