#pragma once

#include "guest/jobs/job.hpp"
#include "guest/sandbox/cpu_meter.hpp"

namespace cofferdam::guest {

/// A job in a sandbox, whose processes are those that have its tag. What it leaves in the background keeps running.
/// But once the job has been stopped, it finishes only when no process has its tag.
class tagged_job : public job {
public:
    tagged_job(parameters params, const process_tracker& tracker, std::uint64_t tag)
        : job(std::move(params)), tracker_(tracker), tag_(tag), meter_(tracker, tag) {}

    [[nodiscard]] clock::time_point next_tick() const override;
    void on_child_exit(const child_exit& child) override;
    bool ready_to_finish() override;

protected:
    void stop_processes(bool gently) override;
    std::uint64_t memory_in_use() override;
    std::uint64_t cpu_us(std::uint64_t container_cpu_us) override;
    /// Returns the CPU time of the job's processes so far. Unless `sample`, it counts only those that the guest has
    /// reaped.
    virtual std::uint64_t tagged_cpu_us(bool sample) { return sample ? meter_.sample(report_.cpu_us) : report_.cpu_us; }

    /// Returns a process that has the tag but that a stop must leave alone, or 0.
    [[nodiscard]] virtual pid_t exempt_pid() const { return 0; }
    void signal_tagged_processes(int number) const;

    enum class phase { running, terminating, killing };
    phase phase_ = phase::running;
    const process_tracker& tracker_;
    const std::uint64_t tag_;
    cpu_meter meter_;

private:
    bool has_ticked_ = false;
    clock::time_point next_check_; ///< When a stopped job looks for its processes again.
};

} // namespace cofferdam::guest
