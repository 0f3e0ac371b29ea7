#pragma once

#include "guest/jobs/job.hpp"

namespace cofferdam::guest {

/// The only job in its environment. Every process there belongs to it, and none outlives it.
class exclusive_job final : public job {
public:
    using job::job;

    void on_child_exit(const child_exit& child) override;
    bool ready_to_finish() override;

private:
    void stop_processes(bool gently) override;
    std::uint64_t memory_in_use() override { return environment_.memory_in_use(); }
    std::uint64_t cpu_us(std::uint64_t container_cpu_us) override;
    void clean_up() override;

    bool no_children_left_ = false;
    bool killed_ = false;
};

} // namespace cofferdam::guest
