#pragma once

#include <cofferdam/scheduler.hpp>

#include <functional>

namespace cofferdam {

/// For the runs of a runner together: three quarters of this machine's.
std::uint64_t default_memory_limit();

/// Keeps the limits on running and queued runs, and lets the scheduler choose. It does no I/O and reads no clock.
class admission {
public:
    struct limits {
        std::size_t running = SIZE_MAX;
        std::uint64_t memory = UINT64_MAX;
        std::size_t queued = SIZE_MAX;
    };

    enum class state { outside, queued, admitted, shed };

    /// It stays at one address from `enter` to `leave`.
    struct entry : ticket {
        admission::state state = state::outside;
        std::uint64_t rank = 0;          ///< Rises in the order of admission.
        std::function<void()> on_change; ///< It must not call back into the admission.
    };

    admission(limits most, std::shared_ptr<scheduler> chooser) : most_(most), scheduler_(std::move(chooser)) {}

    void enter(entry& run);
    /// From any state.
    void leave(entry& run);

    [[nodiscard]] const limits& most() const { return most_; }
    [[nodiscard]] std::size_t queued() const { return queued_; }
    [[nodiscard]] std::size_t running() const { return running_; }
    [[nodiscard]] std::uint64_t reserved_memory() const { return reserved_; }

private:
    void admit_all_that_fit();
    void take_from_queue(const ticket& run, state next);

    limits most_;
    std::shared_ptr<scheduler> scheduler_;
    std::size_t queued_ = 0;
    std::size_t running_ = 0;
    std::uint64_t reserved_ = 0;
    std::uint64_t admitted_ = 0;
};

} // namespace cofferdam
