#pragma once

#include "base/operation.hpp"
#include "engine/engine.hpp"

namespace cofferdam {

/// Remembers whether the engine answers. Everyone who asks during a probe shares it.
class prober : public std::enable_shared_from_this<prober> {
public:
    prober(executor strand, std::shared_ptr<engine> target) : strand_(std::move(strand)), engine_(std::move(target)) {}

    /// Throws only for cancellation.
    awaitable<engine_info> ask(operation& op);

    void forget() { good_until_ = clock::time_point::min(); }

    /// One that falls silent may only be overloaded, and a host that is out of descriptors could not ask. Commands can
    /// bring about either.
    [[nodiscard]] bool finds_no_engine() const;
    [[nodiscard]] bool busy() const { return busy_; }
    void watch(const shared_event& wake) { watchers_.add(wake); }

private:
    static awaitable<void> probe(std::shared_ptr<prober> self);

    executor strand_;
    std::shared_ptr<engine> engine_;
    engine_info answer_;
    clock::time_point good_until_ = clock::time_point::min();
    std::uint64_t answers_ = 0;
    bool ever_answered_ = false;
    bool busy_ = false;
    watchers watchers_;
};

} // namespace cofferdam
