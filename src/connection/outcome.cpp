#include "connection/outcome.hpp"

#include <algorithm>
#include <csignal>

namespace cofferdam {
namespace {

using protocol::watched_limit;

status status_of(const protocol::finished& report, stop_reason reason) {
    if (report.stopped_for_cpu) {
        return status::timed_out;
    }
    if (report.stopped_at_limit) {
        return report.passed == watched_limit::sockets ? status::out_of_memory : status::signaled;
    }
    if (report.stopped) {
        switch (reason) {
        case stop_reason::cancellation:
            return status::cancelled;
        case stop_reason::overflow:
            return report.signal != 0 ? status::signaled : status::exited;
        case stop_reason::timeout:
        case stop_reason::none: // The guest stopped it by itself, because the host's loop was stalled.
            return status::timed_out;
        }
    }
    if (report.signal == 0) {
        return status::exited;
    }
    return report.signal == SIGKILL && report.oom_killed ? status::out_of_memory : status::signaled;
}

std::optional<limit_kind> limit_of(const protocol::finished& report, status end, std::optional<limit_kind> passed) {
    if (end == status::timed_out) {
        return report.stopped_for_cpu ? limit_kind::cpu_time : limit_kind::wall_time;
    }
    if (end == status::out_of_memory) {
        return limit_kind::memory;
    }
    if (report.passed == watched_limit::disk || report.passed == watched_limit::host_disk) {
        return limit_kind::disk;
    }
    if (report.signal == SIGXFSZ) {
        return limit_kind::file_size;
    }
    if (passed) {
        return passed;
    }
    if (report.oom_killed) {
        return limit_kind::memory;
    }
    return report.pids_limit_reached ? std::optional{limit_kind::pids} : std::nullopt;
}

std::string describe_limit(watched_limit limit) {
    switch (limit) {
    case watched_limit::disk:
        return "more was written than the disk limit allows; delete files, or raise that limit";
    case watched_limit::host_disk:
        return "the host's disk is nearly full; delete files";
    default:
        return "the buffers of sockets took more than the memory limit leaves";
    }
}

} // namespace

std::chrono::microseconds to_duration(std::uint64_t microseconds) {
    return std::chrono::microseconds{std::min<std::uint64_t>(microseconds, INT64_MAX)};
}

void record_usage(result& outcome, const protocol::progress& used) {
    outcome.cpu = to_duration(used.cpu_us);
    outcome.peak_memory_bytes = used.peak_memory_bytes;
}

void record_outcome(result& outcome, const protocol::finished& report, stop_reason reason,
                    std::optional<limit_kind> passed) {
    outcome.status = status_of(report, reason);
    outcome.limit_hit = limit_of(report, outcome.status, passed);
    outcome.exit_code = report.signal != 0 ? 128 + report.signal : report.exit_code;
    if (report.signal != 0) {
        outcome.signal = report.signal;
    }
    outcome.oom_killed = report.oom_killed;
    outcome.duration = to_duration(report.duration_us);
    record_usage(outcome, {report.cpu_us, report.peak_memory_bytes});
    if (report.pids_limit_reached) {
        add_warning(outcome, warning_code::pids_limit,
                    "the container reached its limit of pids while the command ran, so further processes or "
                    "threads could not start; use fewer, or raise the pids limit");
    }
    if (outcome.limit_hit == limit_kind::disk) {
        add_warning(outcome, warning_code::disk_limit, describe_limit(report.passed));
    }
    if (report.passed_earlier != watched_limit::none) {
        add_warning(outcome, warning_code::background_killed,
                    "the sandbox's background processes have been killed: " + describe_limit(report.passed_earlier));
    }
    if (outcome.status == status::signaled && report.stopped && !report.stopped_at_limit && report.signal == SIGKILL &&
        reason == stop_reason::overflow) {
        add_warning(outcome, warning_code::output_limit, "the command was killed because its output passed the limit");
    }
}

void add_warning(result& outcome, run_warning warning) {
    if (!warning.text.empty()) {
        outcome.warning.append(outcome.warning.empty() ? "" : "\n").append(warning.text);
        outcome.warnings.push_back(std::move(warning));
    }
}

void add_warning(result& outcome, warning_code code, std::string_view text) {
    add_warning(outcome, {code, std::string{text}});
}

void add_warnings(result& outcome, std::vector<run_warning> warnings) {
    for (auto& warning : warnings) {
        add_warning(outcome, std::move(warning));
    }
}

} // namespace cofferdam
