#include "base/async_mutex.hpp"

namespace cofferdam {

async_lock::async_lock(async_mutex& mutex, const executor& strand, const std::string& key, lock_mode mode)
    : state_(mutex.state_) {
    const std::lock_guard guard{state_->mutex};
    queue_ = state_->queues.try_emplace(key).first;
    place_ = queue_->second.insert(queue_->second.end(), {strand, granted_, mode});
    place_->owns = may_own(place_);
}

bool async_lock::may_own(std::list<async_mutex::waiter>::iterator place) const {
    if (place == queue_->second.begin()) {
        return true;
    }
    const auto& ahead = *std::prev(place);
    return ahead.owns && ahead.mode == lock_mode::shared && place->mode == lock_mode::shared;
}

async_lock::~async_lock() {
    const std::lock_guard guard{state_->mutex};
    auto& waiters = queue_->second;
    for (auto next = waiters.erase(place_); next != waiters.end() && !next->owns && may_own(next); ++next) {
        next->owns = true;
        asio::post(next->strand, [granted = next->granted] { granted->notify(); });
    }
    if (waiters.empty()) {
        state_->queues.erase(queue_);
    }
}

bool async_lock::owned() const {
    const std::lock_guard guard{state_->mutex};
    return place_->owns;
}

awaitable<void> async_lock::acquire() {
    co_await wait_until(*granted_, [this] { return owned(); });
}

awaitable<bool> async_lock::acquire(operation& op, clock::time_point deadline) {
    return op.wait_until(*granted_, [this] { return owned(); }, deadline);
}

} // namespace cofferdam
