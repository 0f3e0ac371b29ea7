#pragma once

#include "guest/session_mode.hpp"
#include "guest/tunnel.hpp"

namespace cofferdam::guest {

/// Runs one job at a time. No process and no tunnelled connection outlives its job, so the container can be reset.
class exclusive_mode final : public session_mode {
public:
    /// `network_tunnel` is null if the container has none. All three arguments must outlive the mode.
    exclusive_mode(environment& env, const launcher& process_launcher, tunnel* network_tunnel)
        : environment_(env), launcher_(process_launcher), tunnel_(network_tunnel) {}

    [[nodiscard]] bool allows(protocol::frame_type request, bool jobs_running) const override;
    void prepare() override;
    start_result start(job::parameters params, const script_text& script) override;
    void on_job_finished(std::vector<descriptor> open_pipes) override;

private:
    environment& environment_;
    const launcher& launcher_;
    tunnel* tunnel_;
    descriptor dev_null_ = open_for_reading("/dev/null");
    std::optional<job::resources> next_resources_;
};

} // namespace cofferdam::guest
