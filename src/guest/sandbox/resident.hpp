#pragma once

// What a persistent shell and an interpreter have in common.

#include "guest/jobs/launcher.hpp"
#include "guest/sandbox/tagged_job.hpp"

#include <memory>

namespace cofferdam::guest {

/// A process that runs one job after another, and outlives them.
class resident_process {
public:
    /// `other_user` is set unless the process is to run as the guest's user.
    explicit resident_process(std::optional<user_ids> other_user) : other_user_(std::move(other_user)) {}

    /// Returns whether the process has the user and group of `other_user`, or the guest's if that is not set.
    [[nodiscard]] bool runs_as(const std::optional<user_ids>& other_user) const;
    /// Returns false, with errno set, on failure.
    [[nodiscard]] bool set_tag(std::uint64_t tag) const;
    void on_child_exit(const child_exit& child) { alive_ = alive_ && child.pid != pid_; }

    [[nodiscard]] pid_t pid() const { return pid_; }
    [[nodiscard]] bool alive() const { return alive_; }
    /// The CPU time of the process and of the children that it has waited for.
    [[nodiscard]] std::uint64_t cpu_us() const;

protected:
    /// Returns the command that starts the process as `argv`, with the settings that `first_job` has for it.
    static protocol::command start_command(std::vector<std::string> argv, const protocol::command& first_job);
    void on_started(pid_t started, const process_tracker& tracker);

    const std::optional<user_ids> other_user_;

private:
    pid_t pid_ = -1;
    bool alive_ = false;
    descriptor proc_stat_;
};

/// A job that a resident process runs. That has the job's tag meanwhile, but survives a stop if it gives the job up.
class resident_job : public tagged_job {
public:
    void on_child_exit(const child_exit& child) override;

protected:
    /// `process` must outlive the job. After a stop that is not gentle, it has `time_to_give_up`.
    resident_job(parameters params, const process_tracker& tracker, std::uint64_t tag, const resident_process& process,
                 std::chrono::milliseconds time_to_give_up);

    void stop_processes(bool gently) override;
    void clean_up() override { report_.shell_lost = !process_.alive(); }
    /// Whether the process has had its time to give the job up.
    [[nodiscard]] bool is_overdue() const { return !exited_ && clock::now() >= kill_at_; }

private:
    std::uint64_t tagged_cpu_us(bool sample) override;
    std::uint64_t cpu_us(std::uint64_t container_cpu_us) override;
    [[nodiscard]] pid_t exempt_pid() const override { return process_.alive() ? pid_ : 0; }

    const resident_process& process_;
    std::uint64_t cpu_us_before_;
    std::chrono::milliseconds time_to_give_up_;
    clock::time_point kill_at_ = clock::time_point::max();
};

} // namespace cofferdam::guest
