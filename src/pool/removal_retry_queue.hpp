#pragma once

#include "engine/engine.hpp"

#include <deque>

namespace cofferdam {

/// Containers that the engine could not be made to remove, as while it was down or frozen. They are tried again.
///
/// An engine that wakes up may answer a removal before the creation that came first. So a container counts as gone only
/// after two answers, a second apart.
class removal_retry_queue : public std::enable_shared_from_this<removal_retry_queue> {
public:
    explicit removal_retry_queue(executor strand) : strand_(std::move(strand)) {}

    void add(std::shared_ptr<engine> from, std::string name, bool seen_gone);
    /// Tries at once, until all that are left have failed or the engine hangs; and never again.
    void close();

    [[nodiscard]] bool busy() const { return busy_; }
    [[nodiscard]] bool empty() const { return queue_.empty(); }
    void watch(const shared_event& wake) { watchers_.add(wake); }

private:
    struct straggler {
        std::shared_ptr<engine> from;
        std::string name;
        bool seen_gone;
        clock::time_point due;
    };

    void schedule();
    void begin();
    static awaitable<void> work(std::shared_ptr<removal_retry_queue> self);

    executor strand_;
    std::deque<straggler> queue_;
    bool scheduled_ = false;
    bool busy_ = false;
    bool closed_ = false;
    watchers watchers_;
};

} // namespace cofferdam
