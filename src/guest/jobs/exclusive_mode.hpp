#pragma once

#include "guest/python/python_template.hpp"
#include "guest/session_mode.hpp"
#include "guest/tunnel.hpp"

#include <fcntl.h>

namespace cofferdam::guest {

/// Runs one job at a time. No process and no tunnelled connection outlives its job, so the container can be reset.
class exclusive_mode final : public session_mode {
public:
    /// `network_tunnel` is null if the container has none. It, `env` and `process_launcher` must outlive the mode.
    exclusive_mode(environment& env, const launcher& process_launcher, tunnel* network_tunnel,
                   const protocol::setup& setup);

    [[nodiscard]] bool allows(protocol::frame_type request, bool jobs_running) const override;
    void wake_helpers() override { python_.request_worker(); }
    bool start_helpers(std::chrono::milliseconds timeout) override;
    [[nodiscard]] std::vector<std::uint64_t> helper_sockets() const override { return python_.socket_inodes(); }
    [[nodiscard]] bool keeps_processes() const override { return false; }
    void prepare() override;
    start_result start(job::parameters params, const script_text& script) override;
    void on_job_finished(std::vector<descriptor> open_pipes) override;
    void on_child_exit(const child_exit& child) override { python_.on_child_exit(child); }

private:
    environment& environment_;
    const launcher& launcher_;
    tunnel* tunnel_;
    descriptor dev_{::open("/dev", O_PATH | O_CLOEXEC)};
    descriptor dev_null_; ///< Each job gets a new one, because an open file keeps its flags and locks.
    std::optional<job::resources> next_resources_;
    std::optional<protocol::python_setup> python_setup_; ///< Set if the container keeps a Python template.
    python_template python_;
};

} // namespace cofferdam::guest
