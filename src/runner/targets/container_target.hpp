#pragma once

#include "runner/container_lease.hpp"
#include "runner/targets/exec_target.hpp"

namespace cofferdam::detail {

/// Runs the jobs in a container that the run leases from the pool for itself.
class container_target final : public exec_target {
public:
    using exec_target::exec_target;

    awaitable<void> prepare() override;
    awaitable<void> acquire() override;
    channel& open_channel() override;
    [[nodiscard]] const pool_key& key() const override { return lease_->key(); }
    std::shared_ptr<network::tunnel> open_tunnel() override;
    void on_command_queued() override;
    awaitable<void> release() override;
    void finish() override;

private:
    [[nodiscard]] std::chrono::milliseconds guest_timeout() const override;
    [[nodiscard]] workspace_copier* copier() const override { return lease_->copier().get(); }
    [[nodiscard]] bool container_lost() const override { return connection().broken() || connection().killed(); }
    [[nodiscard]] std::optional<pull_mode> how_to_pull() const override;

    [[nodiscard]] guest_connection& connection() const { return *lease_->connection(); }
    /// Whether the host will want files from the container after the command.
    [[nodiscard]] bool has_files_to_fetch() const;
    [[nodiscard]] container_state state_of_container() const;
    awaitable<void> warn_that_run_is_unsandboxed();

    std::optional<host_folder> workspace_;
    std::optional<container_lease> lease_;
    bool used_ = false;
};

} // namespace cofferdam::detail
