#include "base/async_mutex.hpp"

namespace cofferdam {

async_lock::async_lock(async_mutex& mutex, const executor& strand, const std::string& key) : state_(mutex.state_) {
    const std::lock_guard guard{state_->mutex};
    queue_ = state_->queues.try_emplace(key).first;
    place_ = queue_->second.insert(queue_->second.end(), {strand, granted_});
}

async_lock::~async_lock() {
    const std::lock_guard guard{state_->mutex};
    auto& waiters = queue_->second;
    const bool was_owner = waiters.begin() == place_;
    waiters.erase(place_);
    if (waiters.empty()) {
        state_->queues.erase(queue_);
    } else if (was_owner) {
        asio::post(waiters.front().strand, [granted = waiters.front().granted] { granted->notify(); });
    }
}

bool async_lock::owned() const {
    const std::lock_guard guard{state_->mutex};
    return queue_->second.begin() == place_;
}

awaitable<void> async_lock::acquire() {
    co_await wait_until(*granted_, [this] { return owned(); });
}

awaitable<bool> async_lock::acquire(operation& op, clock::time_point deadline) {
    return op.wait_until(*granted_, [this] { return owned(); }, deadline);
}

} // namespace cofferdam
