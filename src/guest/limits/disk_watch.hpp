#pragma once

#include "guest/limits/disk_scan.hpp"
#include "guest/limits/write_meter.hpp"
#include "guest/seccomp/supervisor.hpp"

#include <algorithm>

namespace cofferdam::guest {

/// Enforces the disk limit, for which no engine has a quota everywhere.
///
/// It samples the free space of the file systems, which costs a system call each, and only as often as the limit could
/// have been reached. That space also changes with what others write. So if it has changed by enough, and the container
/// has written enough, a scan of the files decides. Commands that go on writing meanwhile are paused. `fallocate`,
/// which takes any amount at once, waits for the guest's answer.
class disk_watch final : public seccomp::call_handler {
public:
    /// Construct it while the guest can still open its own files in /proc.
    disk_watch(environment& env, const protocol::setup& setup);

    [[nodiscard]] bool has_folders_on_disk() const {
        return !std::ranges::all_of(watched_.folders, &disk_folder::is_copy_in_memory);
    }

    /// Starts counting from nothing, for a run or a sandbox that has no process yet. Unless `always_counts`, it does
    /// nothing if the limit cannot be reached.
    void begin(std::uint64_t limit, bool always_counts);
    /// Stops watching until the next `begin`.
    void end();

    [[nodiscard]] clock::time_point next_check() const { return next_check_; }
    /// Whether a job that ends now might have passed the limit since the last `check`.
    [[nodiscard]] bool may_have_passed() const { return clock::now() >= safe_until_; }
    /// Returns the limit that the container has passed, if any. The caller must then kill every command.
    protocol::watched_limit check();
    /// Whether a scan is under way, for which a job's report has to wait.
    [[nodiscard]] bool undecided() const { return scan_ && !only_measures_; }

    /// Returns what has been added: the last scan's figure, and an estimate of what has come since.
    std::uint64_t added();
    /// Returns the guest's CPU time in the scans that a command's `fallocate` has waited for.
    [[nodiscard]] std::uint64_t cpu_us_for_commands() const { return cpu_us_for_commands_; }
    /// Begins a scan, which `check` continues, if the container may have changed a file since the last one. With
    /// `if_worth_it`, a small change on a disk is left to the estimate.
    void measure(bool if_worth_it);
    /// A job may change files in too little CPU time for the meter to notice.
    void on_job_start() { has_had_job_ = true; }
    [[nodiscard]] bool is_scanning() const { return scan_.has_value(); }

    void add_rules(seccomp::filter_builder& filter, bool can_hold, const seccomp::call_secret& secret) override;
    std::optional<seccomp::call_answer> answer(const seccomp::held_call& call) override;

private:
    /// The last sample of one folder's file system.
    struct space {
        std::uint64_t used = 0;
        std::uint64_t used_inodes = 0;
        std::uint64_t available = 0;
        std::uint64_t reserve = 0; ///< What commands must leave available.
    };

    /// How the file systems have changed since the last scan began.
    struct changes {
        std::uint64_t bytes = 0;
        std::uint64_t inodes = 0;
    };

    [[nodiscard]] std::vector<space> read_spaces() const;
    void sample();
    /// Returns the most that the container can have added. `enough` is what the caller compares it with.
    [[nodiscard]] std::uint64_t most_added(changes seen, std::uint64_t enough) const;
    /// How much fuller than at the start the file system is that has grown most.
    [[nodiscard]] std::uint64_t net_growth() const;
    /// The most of the new files that can be this container's. The host or another container may share its workspace.
    /// Returns nothing if the meter cannot tell at this moment.
    [[nodiscard]] std::optional<std::uint64_t> most_own_since_start(const disk_usage& usage) const;
    /// The least that is available beyond the reserve, which is negative once that is touched.
    [[nodiscard]] std::int64_t spare_space() const;
    [[nodiscard]] bool fills_disk();
    [[nodiscard]] std::uint64_t room_until_scan() const;
    void begin_scan();
    /// Returns whether the scan has ended, and found the container over its limit.
    bool continue_scan(clock::time_point deadline);
    void set_paused(bool paused);
    void schedule();

    disk_folders watched_;
    write_meter meter_;
    bool active_ = false;
    bool may_pass_ = false; ///< Whether the folders can hold more than the limit.
    std::uint64_t limit_ = 0;
    /// The limit, or once that has been passed, a little more than is used. So a later command can still delete files.
    std::uint64_t ceiling_ = 0;
    std::uint64_t start_ns_ = 0;

    std::vector<space> spaces_at_start_;
    write_meter::mark written_at_start_;

    std::vector<space> spaces_;
    changes grown_;   ///< The sum of the increases.
    changes changed_; ///< That of the decreases too, since a neighbour's deletion can hide an increase.
    write_meter::mark written_before_;

    std::optional<disk_scan> scan_;
    bool is_second_scan_ = false;                     ///< Whether it has followed another at once.
    std::optional<clock::time_point> meter_deadline_; ///< Until when a complete scan waits for the meter.
    bool only_measures_ = false;                      ///< Whether the limit does not call for this scan.
    bool has_had_job_ = false;                        ///< Since the last scan began.
    std::uint64_t grown_before_scan_ = 0;
    std::uint64_t known_ = 0;                   ///< What the last scan found to be added.
    std::optional<std::uint64_t> old_at_start_; ///< What older files took at the start, as the first scan infers it.
    bool paused_ = false;
    protocol::watched_limit refused_ = protocol::watched_limit::none; ///< Why a `fallocate` has been refused.
    std::uint64_t cpu_us_for_commands_ = 0;

    /// The most spare space, and the writes, since the disk became nearly full.
    std::optional<std::pair<std::int64_t, write_meter::mark>> when_low_;
    clock::time_point next_check_ = clock::time_point::max();
    clock::time_point safe_until_ = clock::time_point::max();
};

} // namespace cofferdam::guest
