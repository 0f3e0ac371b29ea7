#pragma once

#include "base/operation.hpp"
#include "engine/engine.hpp"

namespace cofferdam {

/// Probes an engine on demand, and caches the answer. Callers that ask during a probe share that probe.
///
/// Thread safety: call only on the runner's strand. The object must be owned by a `std::shared_ptr`.
class prober : public std::enable_shared_from_this<prober> {
public:
    prober(executor strand, std::shared_ptr<engine> target) : strand_(std::move(strand)), engine_(std::move(target)) {}

    /// Returns the cached answer, or else that of a new probe. A failure is reported in `engine_info::error`, and is
    /// cached only briefly. Throws only if `op` is cancelled.
    awaitable<engine_info> info(operation& op);

    /// Discards the cached answer.
    void forget() { valid_until_ = clock::time_point::min(); }

    /// Returns whether a failed probe means that there is no engine, so that the host may stand in for it.
    ///
    /// An engine that has answered before may only be overloaded, and a host that is out of descriptors could not ask.
    /// Neither counts, since commands can bring both about.
    [[nodiscard]] bool finds_no_engine() const { return !ever_answered_ && !out_of_descriptors_; }

    /// Returns whether a probe is under way.
    [[nodiscard]] bool busy() const { return busy_; }
    /// Notified when a probe ends.
    notifier& changes() { return changes_; }

private:
    static awaitable<void> probe(std::shared_ptr<prober> self);
    void record_failure(const std::string& message, bool out_of_descriptors);
    void finish_probe(engine_info answer, clock::time_point valid_until);

    executor strand_;
    std::shared_ptr<engine> engine_;
    engine_info answer_;
    clock::time_point valid_until_ = clock::time_point::min();
    std::uint64_t finished_probes_ = 0;
    bool ever_answered_ = false;
    bool out_of_descriptors_ = false; ///< Whether that is why the last failed probe failed.
    bool busy_ = false;
    notifier changes_;
};

} // namespace cofferdam
