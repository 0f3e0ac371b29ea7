#pragma once

#include <cofferdam/request.hpp>

#include <chrono>
#include <cstdint>
#include <memory>

namespace cofferdam {

/// Represents a run to a `scheduler`.
///
/// Lifetimes: a ticket keeps its address from `scheduler::enqueue` until the run leaves the queue without being
/// admitted, or until it finishes.
struct ticket {
    /// The id of the run. Ids increase in the order in which runs were submitted.
    std::uint64_t id = 0;

    /// The settings of the run's request, such as its tenant and priority.
    const request::settings* settings = nullptr;

    /// The time at which the run fails with `errc::queue_timeout` if it is still queued.
    std::chrono::steady_clock::time_point deadline;
};

/// The interface for choosing which queued run is admitted next.
///
/// The runner itself enforces the limits and the deadlines, and handles cancellation. A scheduler serves one runner.
///
/// Thread safety: the runner calls these functions one at a time, on its strand.
class scheduler {
public:
    /// Destroys the scheduler.
    virtual ~scheduler() = default;

    /// Adds a run to the queue.
    virtual void enqueue(const ticket& run) noexcept = 0;

    /// Returns the queued run to admit next, or null to admit none until another run arrives or leaves.
    ///
    /// The run must stay queued until `dequeue` is called, because the runner may not have enough memory for it yet.
    virtual const ticket* next() noexcept = 0;

    /// Removes a run from the queue. If `admitted` is false, the run was cancelled, timed out, or was rejected because
    /// the queue was full.
    virtual void dequeue(const ticket& run, bool admitted) noexcept = 0;

    /// Tells the scheduler that an admitted run has ended. The default does nothing.
    virtual void finish(const ticket& /*run*/) noexcept {}

    /// Returns the queued run that should fail with `errc::queue_full`.
    ///
    /// The runner calls this when the run just enqueued has taken the queue over its limit. Returning null, as the
    /// default does, rejects that new run.
    virtual const ticket* shed() noexcept { return nullptr; }
};

namespace schedulers {

/// Returns a scheduler that admits the oldest run first. A full queue rejects its newest run.
std::shared_ptr<scheduler> first_come_first_served();

/// Returns a scheduler that admits the run with the highest `request::priority` first, and the oldest among equals. A
/// full queue rejects the run with the lowest priority.
std::shared_ptr<scheduler> by_priority();

/// Returns a scheduler that admits a run of the tenant with the fewest running, going round-robin among equals.
///
/// No tenant has more than `cap` runs admitted at once. A full queue rejects the newest run of the tenant with the most
/// queued.
std::shared_ptr<scheduler> fair_share(std::size_t cap = SIZE_MAX);

} // namespace schedulers
} // namespace cofferdam
