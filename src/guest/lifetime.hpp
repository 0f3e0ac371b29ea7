#pragma once

#include "guest/posix.hpp"

#include <algorithm>

namespace cofferdam::guest {

/// Decides when the guest ends by itself, which it must do if its host is frozen.
///
/// Ending must not lose files that the host can still fetch. So the guest never exits while a job runs (each job has a
/// backstop of its own), nor within `time_to_fetch_files` of the last job or quiesce.
class lifetime {
public:
    static constexpr std::chrono::minutes time_to_fetch_files{15};

    /// After `duration`, the guest exits as soon as it is idle.
    void exit_after(std::chrono::milliseconds duration) { exit_at_ = clock::now() + duration; }

    /// After `duration`, the guest quiesces whatever runs. A host that is late can then still fetch the workspace.
    void quiesce_after(std::chrono::milliseconds duration) {
        quiesce_at_ = clock::now() + duration;
        exit_at_ = quiesce_at_ + time_to_fetch_files;
    }

    /// Call when a job has finished, or has failed to start.
    void on_job_end() { exit_at_ = std::max(exit_at_, clock::now() + time_to_fetch_files); }

    /// Cancels the scheduled quiesce, which could kill the jobs that fetch the workspace.
    void on_quiesce() {
        quiesce_at_ = clock::time_point::max();
        on_job_end();
    }

    [[nodiscard]] bool must_quiesce() const { return clock::now() >= quiesce_at_; }
    [[nodiscard]] bool must_exit(bool jobs_running) const { return !jobs_running && clock::now() >= exit_at_; }

    /// The time at which `must_quiesce` or `must_exit` becomes true.
    [[nodiscard]] clock::time_point next_deadline(bool jobs_running) const {
        return jobs_running ? quiesce_at_ : std::min(quiesce_at_, exit_at_);
    }

private:
    clock::time_point quiesce_at_ = clock::time_point::max();
    clock::time_point exit_at_ =
        clock::now() + std::chrono::minutes{10}; ///< The initial value limits the wait for `setup`.
};

} // namespace cofferdam::guest
