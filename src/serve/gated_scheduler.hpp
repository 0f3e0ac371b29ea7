#pragma once

#include <cofferdam/scheduler.hpp>

#include <functional>

namespace cofferdam::serve {

/// Schedules as another scheduler does, but admits nothing while a condition holds.
class gated_scheduler final : public scheduler {
public:
    explicit gated_scheduler(std::shared_ptr<scheduler> inner) : inner_(std::move(inner)) {}

    /// Call `runner::wake_scheduler` when `held` turns false.
    void hold_while(std::function<bool()> held) { held_ = std::move(held); }

    const ticket* next() noexcept override { return held_ && held_() ? nullptr : inner_->next(); }

    void enqueue(const ticket& run) noexcept override { inner_->enqueue(run); }
    void dequeue(const ticket& run, bool admitted) noexcept override { inner_->dequeue(run, admitted); }
    void finish(const ticket& run) noexcept override { inner_->finish(run); }
    const ticket* shed() noexcept override { return inner_->shed(); }
    std::chrono::steady_clock::time_point next_wake_time() noexcept override { return inner_->next_wake_time(); }
    void observe_result(const ticket& run, const result& outcome) noexcept override {
        inner_->observe_result(run, outcome);
    }
    void observe_usage(const ticket& run, const sandbox_usage& total) noexcept override {
        inner_->observe_usage(run, total);
    }
    std::string reason_to_refuse(const ticket& run) noexcept override { return inner_->reason_to_refuse(run); }
    std::string reason_for_holding(const ticket& run) noexcept override { return inner_->reason_for_holding(run); }

private:
    std::shared_ptr<scheduler> inner_;
    std::function<bool()> held_;
};

} // namespace cofferdam::serve
