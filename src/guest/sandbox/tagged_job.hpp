#pragma once

#include "guest/jobs/job.hpp"
#include "guest/sandbox/process_tracker.hpp"

namespace cofferdam::guest {

/// A command of a sandbox. What it leaves in the background lives on; but once it is stopped, it is over only when no
/// process has its tag.
class tagged_job : public job {
public:
    tagged_job(setting given, const process_tracker& all, std::uint64_t tag)
        : job(std::move(given)), roster_(all), tag_(tag) {}

    [[nodiscard]] clock::time_point next_tick() const override;
    void on_death(const dead_child& child) override;
    bool over() override;

protected:
    void stop_processes(bool gently) override;
    std::uint64_t memory_in_use() override { return roster_.memory_of(tag_); }

    /// A process with the tag that a stop leaves alone, or 0.
    [[nodiscard]] virtual pid_t spared() const { return 0; }
    void signal_members(int number) const;

    enum class phase { running, terminating, killing };
    phase phase_ = phase::running;

private:
    const process_tracker& roster_;
    std::uint64_t tag_;
    clock::time_point next_look_;
};

} // namespace cofferdam::guest
