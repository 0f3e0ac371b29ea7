#include "guest/limits/write_meter.hpp"

#include "guest/sandbox/process_tracker.hpp"
#include "guest/users.hpp"

#include <csignal>

namespace cofferdam::guest {
namespace {

/// `counts` is the text of /proc/PID/io. The first count misses mapped files, and the second those of FUSE.
std::uint64_t bytes_written(std::string_view counts) {
    return number_after(counts, "wchar:").value_or(0) + number_after(counts, "write_bytes:").value_or(0);
}

/// The counts of such a process's children are lost when they exit.
bool ignores_children(std::string_view stat) {
    const auto fields = stat_fields(stat);
    return fields.size() > 31 && (leading_number(fields[31]).value_or(0) & (1U << (SIGCHLD - 1U))) != 0;
}

} // namespace

write_meter::mark write_meter::now_without_processes() const {
    return {bytes_written(read_short(own_counts_)) + reserved_, environment_.commands_cpu_us()};
}

write_meter::mark write_meter::now() const {
    auto current = now_without_processes();
    add_processes(current.bytes);
    return current;
}

bool write_meter::add_processes(std::uint64_t& total) {
    bool complete = true;
    for (const pid_t pid : other_processes()) {
        const auto process = "/proc/" + std::to_string(pid);
        with_access_to(pid, [&] {
            const auto counts = read_short(open_for_reading(process + "/io"));
            total += bytes_written(counts);
            complete =
                complete && !counts.empty() && !ignores_children(read_short(open_for_reading(process + "/stat")));
        });
    }
    return complete;
}

bool write_meter::busy_since(const mark& earlier) const {
    // Without a counter, nothing shows that the container was idle.
    const auto cpu_us = environment_.commands_cpu_us();
    return cpu_us == 0 || cpu_us > earlier.cpu_us + 1000;
}

std::uint64_t write_meter::written_since(const mark& earlier) const {
    auto current = now_without_processes();
    // The guest has written its hello, so a count of 0 means that this kernel keeps none.
    const bool complete = current.bytes != reserved_ && add_processes(current.bytes);
    if (!complete && busy_since(earlier)) {
        return UINT64_MAX;
    }
    return current.bytes - std::min(current.bytes, earlier.bytes);
}

} // namespace cofferdam::guest
