#pragma once

#include "base/async.hpp"

#include <list>

namespace cofferdam::service {

class permit;

/// Grants a number of permits at once, in the order in which they were made. Use it on one thread.
class semaphore {
public:
    explicit semaphore(std::size_t capacity) : capacity_(capacity) {}

    void set_capacity(std::size_t capacity) {
        capacity_ = capacity;
        grant_within_capacity();
    }
    [[nodiscard]] bool has_waiters() const { return !waiting_.empty(); }
    /// Grants the next permit, even beyond the capacity. There must be one that waits.
    void grant_next();

private:
    friend class permit;

    void grant_within_capacity() {
        while (granted_ < capacity_ && has_waiters()) {
            grant_next();
        }
    }

    std::size_t capacity_;
    std::size_t granted_ = 0;
    std::list<permit*> waiting_;
};

/// A place in the queue of a semaphore, and then a permit, until it is destroyed.
class permit {
public:
    explicit permit(semaphore& source) : source_(source), place_(source.waiting_.insert(source.waiting_.end(), this)) {
        source_.grant_within_capacity();
    }
    permit(const permit&) = delete;
    permit& operator=(const permit&) = delete;

    ~permit() {
        if (is_granted_) {
            --source_.granted_;
            source_.grant_within_capacity();
        } else {
            source_.waiting_.erase(place_);
        }
    }

    [[nodiscard]] bool is_granted() const { return is_granted_; }

    /// Waits until it is granted, and returns whether `is_cancelled`, which is polled, does not hold by then.
    awaitable<bool> wait(condition is_cancelled) {
        const auto has_permit = [this] { return is_granted_; };
        while (!is_granted_ && !is_cancelled()) {
            co_await wait_until(changes, has_permit, after(std::chrono::milliseconds{250}));
        }
        co_return !is_cancelled();
    }

    notifier changes; ///< Notified when it is granted.

private:
    friend class semaphore;

    semaphore& source_;
    std::list<permit*>::iterator place_;
    bool is_granted_ = false;
};

inline void semaphore::grant_next() {
    auto* next = waiting_.front();
    waiting_.pop_front();
    ++granted_;
    next->is_granted_ = true;
    next->changes.notify();
}

} // namespace cofferdam::service
