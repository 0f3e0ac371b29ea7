#pragma once

#include "guest/environment/environment.hpp"
#include "guest/limits/disk_watch.hpp"

namespace cofferdam::guest {

/// Tells the host what a sandbox has used, and notices when its CPU budget is spent.
class usage_reporter {
public:
    /// The references must outlive this object. It appends its frames to `outgoing`. A budget of 0 is no limit.
    usage_reporter(environment& env, disk_watch& disk, std::string& outgoing, std::uint64_t cpu_budget_us);

    /// Whether there is a budget, and the container's cgroup does not show the CPU time.
    [[nodiscard]] bool cannot_enforce_budget() const { return cannot_enforce_budget_; }
    [[nodiscard]] bool is_over_budget() const { return report_.over_budget; }
    /// Returns true once, when the budget has just been passed. The caller must then kill every process.
    bool passes_budget();

    /// Takes a request. Before the last one's answer, the caller must kill every process.
    void on_request(const protocol::ask_usage& request);
    /// Records the memory in use as the final figure. Call it before the processes end.
    void measure_last_memory();

    /// What the session is doing.
    struct activity {
        bool has_processes;
        bool has_jobs;
        bool is_sending; ///< Other frames are about to be written, so one more wakes nobody.
    };
    /// Sends what is due. Call it after every event.
    void report(activity now);
    [[nodiscard]] clock::time_point next_deadline(bool has_processes) const;

private:
    [[nodiscard]] std::uint64_t cpu_us() const;
    void send();

    environment& environment_;
    disk_watch& disk_;
    std::string& outgoing_;
    const std::uint64_t cpu_us_at_start_;
    const std::uint64_t budget_us_;
    const bool cannot_enforce_budget_;
    clock::time_point next_budget_check_;

    protocol::usage report_;
    clock::time_point next_unasked_report_;
    protocol::ask_usage request_;    ///< The latest, which stands for the earlier ones too.
    std::uint64_t scanning_for_ = 0; ///< The request for which a scan has begun.
    clock::time_point scan_deadline_ = clock::time_point::max();
    bool has_last_memory_ = false;
};

} // namespace cofferdam::guest
