#include "guest/sandbox/usage_reporter.hpp"

#include "protocol/codec.hpp"

#include <algorithm>

namespace cofferdam::guest {
namespace {

constexpr std::chrono::milliseconds unasked_report_interval{50};
/// How long a sandbox's end waits for a scan. A large image could take many seconds.
constexpr std::chrono::milliseconds last_scan_timeout{250};
/// How much CPU time a sandbox can use beyond its budget before the guest looks again.
constexpr std::uint64_t budget_margin_us = 20'000;

} // namespace

usage_reporter::usage_reporter(environment& env, disk_watch& disk, std::string& outgoing, std::uint64_t cpu_budget_us)
    : environment_(env), disk_(disk), outgoing_(outgoing),
      cpu_us_at_start_(env.commands_cpu_us() + disk.cpu_us_for_commands()), budget_us_(cpu_budget_us),
      cannot_enforce_budget_(cpu_budget_us != 0 && env.counters().cpu_us == 0),
      next_budget_check_(cpu_budget_us != 0 ? clock::now() : clock::time_point::max()),
      next_unasked_report_(clock::now() + unasked_report_interval) {}

std::uint64_t usage_reporter::cpu_us() const {
    const auto total_us = environment_.commands_cpu_us() + disk_.cpu_us_for_commands();
    return std::max(report_.cpu_us, total_us - std::min(total_us, cpu_us_at_start_));
}

bool usage_reporter::passes_budget() {
    if (clock::now() < next_budget_check_) {
        return false;
    }
    if (const auto used_us = cpu_us(); used_us <= budget_us_) {
        // This is the soonest that the budget can be passed, with every CPU busy.
        next_budget_check_ =
            clock::now() + std::chrono::microseconds{(budget_us_ - used_us + budget_margin_us) / online_cpus()};
        return false;
    }
    next_budget_check_ = clock::time_point::max();
    report_.over_budget = true;
    report_.memory_bytes = environment_.memory_in_use();
    send();
    return true;
}

void usage_reporter::measure_last_memory() {
    report_.memory_bytes = report_.over_budget ? report_.memory_bytes : environment_.memory_in_use();
    has_last_memory_ = true;
}

void usage_reporter::on_request(const protocol::ask_usage& request) {
    const bool measures_disk = request.measures_disk || (request_.measures_disk && request_.number > report_.answered);
    if (request.is_last) {
        scan_deadline_ = clock::now() + last_scan_timeout;
    }
    request_ = {request.number, measures_disk, request.is_last || request_.is_last};
}

void usage_reporter::report(activity now) {
    report_.has_processes = now.has_processes;
    const bool is_late = clock::now() >= scan_deadline_;
    auto answered = report_.answered;
    if (scanning_for_ != 0 && (!disk_.is_scanning() || is_late)) {
        answered = std::exchange(scanning_for_, 0);
    }
    // A scan that began before the request may have passed a file which has changed since.
    const bool may_begin =
        !(request_.is_last && now.has_jobs) && (!disk_.is_scanning() || is_late || !request_.measures_disk);
    if (request_.number > answered && scanning_for_ == 0 && may_begin) {
        if (request_.measures_disk && !is_late) {
            disk_.measure(request_.is_last);
        }
        (request_.measures_disk && disk_.is_scanning() && !is_late ? scanning_for_ : answered) = request_.number;
    }
    const bool has_answer = std::exchange(report_.answered, answered) != answered;
    if (!has_answer && !(now.is_sending && clock::now() >= next_unasked_report_)) {
        return;
    }
    if (has_answer) {
        report_.disk_bytes = disk_.added();
    }
    // The memory of a sandbox that has ended is that of its last moment.
    if (!has_last_memory_ && !report_.over_budget) {
        report_.memory_bytes = environment_.memory_in_use();
    } else if (request_.is_last && answered == request_.number) {
        disk_.end();
    }
    send();
}

void usage_reporter::send() {
    report_.cpu_us = cpu_us();
    next_unasked_report_ = request_.is_last ? clock::time_point::max() : clock::now() + unasked_report_interval;
    protocol::append_message(outgoing_, report_);
}

clock::time_point usage_reporter::next_deadline(bool has_processes) const {
    return std::min(has_processes ? next_budget_check_ : clock::time_point::max(),
                    disk_.is_scanning() && clock::now() < scan_deadline_ ? scan_deadline_ : clock::time_point::max());
}

} // namespace cofferdam::guest
