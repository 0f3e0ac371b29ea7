#pragma once

#include "base/operation.hpp"

#include <list>
#include <map>
#include <mutex>
#include <string>

namespace cofferdam {

/// Whether a lock excludes all others, or only those that are exclusive.
enum class lock_mode { exclusive, shared };

/// A fair mutex for coroutines. Each key is locked separately, and a plain mutex uses only the empty key.
///
/// Thread safety: coroutines on different strands may share it. Each `async_lock` stays on its own strand.
class async_mutex {
    friend class async_lock;

    struct waiter {
        executor strand;
        std::shared_ptr<notifier> granted;
        lock_mode mode = lock_mode::exclusive;
        bool owns = false;
    };

    struct state {
        std::mutex mutex;
        std::map<std::string, std::list<waiter>> queues; ///< The owners of a key are first in its queue.
    };

    std::shared_ptr<state> state_ = std::make_shared<state>();
};

/// A place in the queue of an `async_mutex`, and then the ownership of it, until this object is destroyed.
/// Locks are granted in the order in which they were constructed.
class async_lock {
public:
    /// Joins the queue without waiting.
    async_lock(async_mutex& mutex, const executor& strand, const std::string& key = {},
               lock_mode mode = lock_mode::exclusive);
    async_lock(const async_lock&) = delete;
    async_lock& operator=(const async_lock&) = delete;
    ~async_lock();

    [[nodiscard]] bool owned() const;

    /// Waits until the lock is owned.
    awaitable<void> acquire();
    /// The same, but returns false at the deadline, and throws if `op` is cancelled first.
    awaitable<bool> acquire(operation& op, clock::time_point deadline = never);

private:
    /// Returns whether the lock at `place` may have the key, given those ahead of it.
    [[nodiscard]] bool may_own(std::list<async_mutex::waiter>::iterator place) const;

    std::shared_ptr<async_mutex::state> state_;
    std::shared_ptr<notifier> granted_ = std::make_shared<notifier>();
    decltype(async_mutex::state::queues)::iterator queue_;
    std::list<async_mutex::waiter>::iterator place_;
};

} // namespace cofferdam
