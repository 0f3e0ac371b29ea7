#pragma once

#include <cofferdam/request.hpp>
#include <cofferdam/result.hpp>
#include <cofferdam/usage.hpp>

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <string>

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

    /// Whether the ticket is a sandbox's, which stays admitted until it closes. `settings` is then its template
    /// request.
    bool is_sandbox = false;

    /// The `sandbox::id`, if the ticket is a sandbox's.
    std::string_view sandbox_id = {};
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

    /// Returns the queued run to admit next, or null to admit none for now. The runner asks again when a run arrives or
    /// leaves, at `next_wake_time`, and on `runner::wake_scheduler`.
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

    /// Returns when `next` may have a run to admit, as when a rate limit has refilled. The runner asks after `next` has
    /// returned null. The default is never.
    virtual std::chrono::steady_clock::time_point next_wake_time() noexcept {
        return std::chrono::steady_clock::time_point::max();
    }

    /// Tells the scheduler what an admitted run has cost, just before `finish`. For a sandbox, it is called for each
    /// command and file operation that ends while the sandbox is open. The default does nothing.
    virtual void observe_result(const ticket& /*run*/, const result& /*outcome*/) noexcept {}

    /// Tells the scheduler what a sandbox has used since it opened, whenever that is read and just before `finish`. It
    /// includes the CPU time of the results that `observe_result` has had. The default does nothing.
    virtual void observe_usage(const ticket& /*sandbox*/, const sandbox_usage& /*total*/) noexcept {}

    /// Returns why a run that has just arrived must not be queued, or an empty string, as the default does.
    ///
    /// A run that gets a reason fails at once with `errc::quota_exceeded` and that text, and is never passed to
    /// `enqueue`. Its ticket is valid only during the call.
    virtual std::string reason_to_refuse(const ticket& /*run*/) noexcept { return {}; }

    /// Returns why `next` has been passing over a run whose `deadline` has come, if that is the scheduler's own choice.
    ///
    /// A run that gets a reason fails with `errc::quota_exceeded` and that text. With an empty string, which the
    /// default returns, it fails with `errc::queue_timeout`.
    virtual std::string reason_for_holding(const ticket& /*run*/) noexcept { return {}; }
};

namespace schedulers {

/// Returns a scheduler that admits the oldest run first. A full queue rejects its newest run.
std::shared_ptr<scheduler> first_come_first_served();

/// Returns a scheduler that admits the run with the highest `request::priority` first, and the oldest among equals. A
/// full queue rejects the run with the lowest priority.
std::shared_ptr<scheduler> by_priority();

/// Returns a scheduler that admits a run of the tenant with the fewest running, going round-robin among equals.
///
/// No tenant has more than `cap` runs admitted at once, and a run that waits in vain for that fails with
/// `errc::quota_exceeded`. A full queue rejects the newest run of the tenant with the most
/// queued.
std::shared_ptr<scheduler> fair_share(std::size_t cap = SIZE_MAX);

/// As the other `fair_share`, but tenants that have runs queued are served in proportion to their `weights`.
///
/// A tenant that is not listed has a weight of 1. Throws `std::invalid_argument` unless each weight is from 0.001 to
/// 1000.
std::shared_ptr<scheduler> fair_share(std::map<std::string, double> weights, std::size_t cap = SIZE_MAX);

} // namespace schedulers
} // namespace cofferdam
