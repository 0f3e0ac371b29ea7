#pragma once

#include "request/setting.hpp"
#include "runner/sandbox_impl.hpp"
#include "runner/targets/exec_target.hpp"
#include "runner/validation.hpp"

namespace cofferdam::detail {

/// Runs the jobs in a sandbox, beside its other commands. It is made before the run inherits the sandbox's settings.
class sandbox_target : public exec_target {
public:
    sandbox_target(std::shared_ptr<run> served, std::shared_ptr<sandbox_impl> sandbox)
        : exec_target(std::move(served)), sandbox_(std::move(sandbox)) {}

    awaitable<void> prepare() override;
    awaitable<void> acquire() override;
    channel& open_channel() final;
    void on_command_queued() final;
    [[nodiscard]] const pool_key& key() const final { return sandbox_->key(); }
    std::shared_ptr<network::tunnel> open_tunnel() final { return sandbox_->tunnel(); }
    void adapt_command(protocol::command& command) override { command.unbuffered = true; }
    awaitable<void> release() override;
    void finish() final { sandbox_->report_result(run_->outcome); }

protected:
    /// The first half of `prepare`. It keeps the sandbox from counting as idle, and does not suspend.
    void enter(placement where);
    /// The second half, which checks the request against the sandbox's template.
    awaitable<void> fit_and_validate();
    /// Whether the caller is sure to get this run's warnings. The report of a file operation has none.
    [[nodiscard]] virtual bool reports_warnings() const { return run_->command_execution != nullptr; }
    /// Waits for whatever else the run needs once the sandbox is open.
    virtual awaitable<void> wait_until_free() { co_return; }

    const std::shared_ptr<sandbox_impl> sandbox_;
    std::optional<sandbox_impl::activity> activity_;

private:
    [[nodiscard]] std::chrono::milliseconds guest_timeout() const final;
    [[nodiscard]] workspace_copier* copier() const final { return sandbox_->copier(); }
    [[nodiscard]] bool container_lost() const final { return sandbox_->container_lost(); }
    [[nodiscard]] std::optional<pull_mode> how_to_pull() const final;

    /// If the run has failed because the sandbox has ended, gives it the sandbox's own error.
    void blame_sandbox_if_ended();

    std::unique_ptr<channel> channel_;
    bool stopped_by_close_ = false;
};

/// Runs the command as a background process of the sandbox, which lists it and does not stay open for it.
class background_target final : public sandbox_target {
public:
    using sandbox_target::sandbox_target;

    awaitable<void> prepare() override;
    awaitable<void> acquire() override;

private:
    [[nodiscard]] bool reports_warnings() const override { return false; }

    bool has_own_timeout_ = is_set(run_->settings(), run_->settings().timeout);
};

} // namespace cofferdam::detail
