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
    /// An engine that has once answered, or was once slow to, may only be restarting. Commands can bring that about.
    [[nodiscard]] bool finds_no_engine() const {
        return !engine_seen_ && (fault_ == probe_fault::absent || fault_ == probe_fault::forbidden);
    }

    /// Returns whether the last probe has succeeded.
    [[nodiscard]] bool has_answer() const { return finished_probes_ > 0 && answer_.error.empty(); }
    /// Returns whether a probe is under way.
    [[nodiscard]] bool busy() const { return busy_; }
    /// Notified when a probe ends.
    notifier& changes() { return changes_; }

private:
    static awaitable<void> probe(std::shared_ptr<prober> self);
    void record_failure(const std::string& message, probe_fault fault);
    void finish_probe(engine_info answer, clock::time_point valid_until);

    executor strand_;
    std::shared_ptr<engine> engine_;
    engine_info answer_;
    clock::time_point valid_until_ = clock::time_point::min();
    std::uint64_t finished_probes_ = 0;
    bool engine_seen_ = false;
    probe_fault fault_ = probe_fault::other; ///< That of the last probe that failed.
    bool busy_ = false;
    notifier changes_;
};

} // namespace cofferdam
