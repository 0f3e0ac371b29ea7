#pragma once

#include <cofferdam/scheduler.hpp>

#include <functional>

namespace cofferdam {

/// Returns the default for `max_running`.
std::size_t default_running_limit();
/// Returns the size of this machine's RAM.
std::uint64_t local_memory();
/// Returns the default for `max_memory` on a machine with this much RAM.
constexpr std::uint64_t default_memory_limit(std::uint64_t ram) {
    return ram / 4 * 3;
}

/// Keeps the limits on running and queued runs, and lets the scheduler choose. It does no I/O and reads no clock.
class admission {
public:
    struct limits {
        std::size_t running = SIZE_MAX;
        std::uint64_t memory = UINT64_MAX;
        std::size_t queued = SIZE_MAX;
    };

    enum class state { outside, queued, admitted, rejected };

    /// One run's standing. It must stay at one address from `enter` to `leave`.
    struct entry : ticket {
        admission::state state = state::outside;
        std::uint64_t rank = 0;          ///< Rises in the order of admission.
        std::function<void()> on_change; ///< It must not call back into the admission.
    };

    admission(limits max, std::shared_ptr<scheduler> policy) : max_(max), scheduler_(std::move(policy)) {}

    /// The scheduler's reasons, if it has any, for a run that is about to enter, and for one that is queued.
    [[nodiscard]] std::string reason_to_refuse(const entry& run) { return scheduler_->reason_to_refuse(run); }
    [[nodiscard]] std::string reason_for_holding(const entry& run) { return scheduler_->reason_for_holding(run); }

    void enter(entry& run);
    /// Removes the run from the queue or from the running ones, whichever it is in.
    void leave(entry& run);
    /// Passes a result or a sandbox's usage to the scheduler, if `run` is admitted.
    void report(const entry& run, const result& outcome);
    void report(const entry& run, const sandbox_usage& total);
    /// Asks the scheduler for runs until it has none, or no more fit.
    void admit_all_that_fit();

    /// Changes the limit. Runs that are admitted stay so.
    void set_max_memory(std::uint64_t bytes);

    /// When the scheduler wants `admit_all_that_fit` to be called, because it holds runs back until then.
    [[nodiscard]] std::chrono::steady_clock::time_point wake_time() const { return wake_time_; }

    [[nodiscard]] const limits& max() const { return max_; }
    [[nodiscard]] std::size_t queued() const { return queued_; }
    [[nodiscard]] std::size_t running() const { return running_; }
    [[nodiscard]] std::uint64_t reserved_memory() const { return reserved_; }

private:
    void take_from_queue(const ticket& run, state next);

    limits max_;
    std::shared_ptr<scheduler> scheduler_;
    std::size_t queued_ = 0;
    std::size_t running_ = 0;
    std::uint64_t reserved_ = 0;
    std::uint64_t admitted_ = 0;
    std::chrono::steady_clock::time_point wake_time_ = std::chrono::steady_clock::time_point::max();
};

} // namespace cofferdam
