#pragma once

#include "engine/engine.hpp"

#include <deque>

namespace cofferdam {

/// Retries the removal of containers that the engine did not confirm, as while it was down or frozen.
///
/// An engine that wakes up may answer a removal before the creation that was sent first. So a container counts as gone
/// only after two such answers, a second apart.
class removal_retry_queue : public std::enable_shared_from_this<removal_retry_queue> {
public:
    explicit removal_retry_queue(executor strand) : strand_(std::move(strand)) {}

    /// `seen_gone` says that the engine has already answered once that the container is gone.
    void add(std::shared_ptr<engine> container_engine, std::string name, bool seen_gone);

    /// Tries at once, until every remaining removal has failed or the engine hangs. After that it never tries again.
    void close();

    [[nodiscard]] bool busy() const { return busy_; }
    [[nodiscard]] bool empty() const { return queue_.empty(); }
    /// Notified when a round of attempts ends.
    notifier& changes() { return changes_; }

private:
    struct entry {
        std::shared_ptr<engine> container_engine;
        std::string name;
        bool seen_gone;
        clock::time_point due;
    };

    void schedule_round();
    void begin_round();
    static awaitable<void> run_round(std::shared_ptr<removal_retry_queue> self);
    void end_round();

    executor strand_;
    std::deque<entry> queue_;
    bool scheduled_ = false;
    bool busy_ = false;
    bool closed_ = false;
    notifier changes_;
};

} // namespace cofferdam
