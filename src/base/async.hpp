#pragma once

// How the library's coroutines start and wait. All of a runner's state lives on one strand, and so does everything
// here.
//
// These coroutines never receive Asio's cancellation, because every co_await after a cancellation throws, cleanup
// included. A cancellation sets a flag in an `operation` instead, and a wait includes that flag in its condition.

#include "base/clock.hpp"
#include "base/failure.hpp"

#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/awaitable.hpp>
#include <boost/asio/steady_timer.hpp>

#include <functional>
#include <memory>
#include <utility>
#include <vector>

namespace cofferdam {

namespace asio = boost::asio;
using asio::awaitable;
using executor = asio::any_io_executor;

using condition = std::function<bool()>;

/// Tells waiting coroutines that some state has changed, like a condition variable. Any number may wait at once.
class notifier {
public:
    /// Has every `wait_until` on this object check its condition again, after this call has returned.
    void notify();

private:
    friend awaitable<bool> wait_until(notifier& first, notifier& second, condition done, clock::time_point deadline);
    void subscribe(const std::shared_ptr<asio::steady_timer>& waiter);

    std::vector<std::weak_ptr<asio::steady_timer>> waiters_;
};

/// Waits until `done` returns true or the deadline passes, and returns the last answer of `done`.
///
/// `done` is asked at once, after each notification, and at the deadline. If it holds at once, nothing else runs in
/// between. This is the library's only wait loop.
awaitable<bool> wait_until(notifier& changes, condition done, clock::time_point deadline = never);
/// The same, for a condition that depends on two objects.
awaitable<bool> wait_until(notifier& first, notifier& second, condition done, clock::time_point deadline = never);

awaitable<void> sleep_for(clock::duration time);

using failure_handler = std::function<void(const failure&)>;

/// Starts `work` on `strand`, never inside this call, and lets it run by itself.
/// What it throws goes to `on_failure`, and never out of the context's `run`.
void spawn(const executor& strand, awaitable<void> work, failure_handler on_failure);

/// A coroutine that runs beside its owner, who can wait for it and gets what it throws.
/// Destroying the object does not stop the coroutine.
class background_task {
public:
    /// Makes a task that is already done.
    background_task() = default;
    /// Starts `work` on `strand`, never inside this call.
    background_task(const executor& strand, awaitable<void> work);

    [[nodiscard]] bool done() const { return !state_->running; }
    [[nodiscard]] bool failed() const { return state_->thrown != nullptr; }
    /// Notified when the coroutine ends.
    [[nodiscard]] notifier& changes() const { return state_->changes; }
    /// Waits for the end of the coroutine, and rethrows what it has thrown.
    [[nodiscard]] awaitable<void> join() const { return join(state_); }

private:
    struct state {
        bool running = false;
        std::exception_ptr thrown;
        notifier changes;
    };

    static awaitable<void> join(std::shared_ptr<state> task);

    std::shared_ptr<state> state_ = std::make_shared<state>();
};

/// Calls `action` at the deadline, unless it is destroyed first. It bounds real I/O that has no timeout
/// of its own, and so it always uses the real clock.
class watchdog {
public:
    watchdog(const executor& strand, clock::time_point deadline, std::function<void()> action);

    [[nodiscard]] bool fired() const { return !*action_; }

private:
    asio::steady_timer timer_;
    std::shared_ptr<std::function<void()>> action_;
};

} // namespace cofferdam
