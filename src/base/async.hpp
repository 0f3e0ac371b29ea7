#pragma once

// All of a runner's state lives on one strand. Its coroutines take no Asio cancellation, because every co_await after
// a cancellation throws, cleanup included. They wait on an `event` instead, and look at a flag.

#include <cofferdam/error.hpp>

#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/awaitable.hpp>
#include <boost/asio/steady_timer.hpp>

#include <chrono>
#include <functional>
#include <memory>
#include <vector>

namespace cofferdam {

namespace asio = boost::asio;
using asio::awaitable;
using executor = asio::any_io_executor;
using clock = std::chrono::steady_clock;

/// Now plus `time`, without overflow.
clock::time_point after(std::chrono::milliseconds time);

/// Starts `task` later, never inside this call. What it throws comes out of the context's `run`.
void spawn(const executor& strand, awaitable<void> task);

awaitable<void> sleep_for(clock::duration time);

/// Wakes one coroutine, which then checks its own condition: a notice may be spurious, and is not remembered.
class event {
public:
    explicit event(const executor& strand) : timer_(strand) {}

    awaitable<void> wait(clock::time_point deadline = clock::time_point::max());
    void notify() { timer_.cancel(); }

private:
    asio::steady_timer timer_;
};

using shared_event = std::shared_ptr<event>;

/// Those who want to hear of the next change of something.
class watchers {
public:
    void add(const shared_event& wake);
    void notify();

private:
    std::vector<std::weak_ptr<event>> events_;
};

/// Calls `action` at the deadline, unless it is destroyed first.
class watchdog {
public:
    watchdog(const executor& strand, clock::time_point deadline, std::function<void()> action);

    [[nodiscard]] bool fired() const { return !*action_; }

private:
    asio::steady_timer timer_;
    std::shared_ptr<std::function<void()>> action_;
};

} // namespace cofferdam
