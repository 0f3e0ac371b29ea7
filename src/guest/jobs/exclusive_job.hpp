#pragma once

#include "guest/jobs/job.hpp"
#include "guest/python/python_template.hpp"

namespace cofferdam::guest {

/// The only job in its environment. Every process there but the template's helpers belongs to it, and none outlives it.
/// If the job's processes have to be killed, the helpers die with them.
class exclusive_job final : public job {
public:
    exclusive_job(parameters params, python_template& python) : job(std::move(params)), python_(python) {}

    void on_child_exit(const child_exit& child) override;
    bool ready_to_finish() override;
    [[nodiscard]] bool killed_container_processes() const override { return killed_; }

private:
    void stop_processes(bool gently) override;
    std::uint64_t memory_in_use() override { return without_input(environment_.memory_in_use()); }
    [[nodiscard]] std::uint64_t without_input(std::uint64_t bytes) const {
        return bytes - std::min(bytes, input_file_bytes_);
    }
    std::uint64_t cpu_us(std::uint64_t container_cpu_us) override;
    void clean_up() override;
    void kill_all();

    python_template& python_;
    bool no_children_left_ = false;
    bool killed_ = false;
};

} // namespace cofferdam::guest
