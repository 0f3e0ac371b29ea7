#pragma once

#include <cofferdam/request.hpp>

#include <chrono>
#include <cstdint>
#include <memory>

namespace cofferdam {

/// A run, as a scheduler sees it. It keeps its address from `enqueue` until it is dropped or has finished.
struct ticket {
    std::uint64_t id = 0; ///< Rises in the order in which runs were started.
    const request::settings* settings = nullptr;
    std::chrono::steady_clock::time_point deadline; ///< When it leaves the queue with `errc::queue_timeout`.
};

/// Chooses who runs next. The runner keeps the limits, the deadlines and cancellation; it calls these functions one at
/// a time on its strand. A scheduler serves one runner.
class scheduler {
public:
    virtual ~scheduler() = default;

    virtual void enqueue(const ticket& run) noexcept = 0;

    /// The queued run to admit next, or null to admit none until another run arrives or leaves. It stays queued:
    /// the runner may not have the memory for it yet.
    virtual const ticket* next() noexcept = 0;

    /// The run leaves the queue: admitted, or else cancelled, expired or shed.
    virtual void dequeue(const ticket& run, bool admitted) noexcept = 0;

    /// An admitted run has ended.
    virtual void finish(const ticket& /*run*/) noexcept {}

    /// The run just enqueued has overfilled the queue. Which queued run fails with `errc::queue_full`; null for that
    /// one.
    virtual const ticket* shed() noexcept { return nullptr; }
};

namespace schedulers {

std::shared_ptr<scheduler> first_come_first_served();

/// The highest `request::priority` first, then the oldest. A full queue sheds its lowest.
std::shared_ptr<scheduler> by_priority();

/// The tenant with the fewest running goes next, in turns, and never has more than `cap` running.
/// A full queue sheds the newest run of the tenant with the most queued.
std::shared_ptr<scheduler> fair_share(std::size_t cap = SIZE_MAX);

} // namespace schedulers
} // namespace cofferdam
