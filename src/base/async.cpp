#include "base/async.hpp"

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>

namespace cofferdam {
namespace {

void start_coroutine(const executor& strand, awaitable<void> work, std::function<void(std::exception_ptr)> on_end) {
    asio::post(strand, [strand, work = std::move(work), on_end = std::move(on_end)]() mutable {
        asio::co_spawn(strand, std::move(work), std::move(on_end));
    });
}

void set_deadline(const std::shared_ptr<asio::steady_timer>& timer, clock::time_point deadline) {
    auto* simulation = simulated_time::current();
    timer->expires_at(simulation == nullptr ? deadline : never);
    if (simulation != nullptr && deadline != never) {
        simulation->call_at(deadline, [weak = std::weak_ptr{timer}] {
            if (const auto waiter = weak.lock()) {
                waiter->cancel();
            }
        });
    }
}

} // namespace

void notifier::subscribe(const std::shared_ptr<asio::steady_timer>& waiter) {
    // Waits that have ended are dropped before the vector grows.
    if (waiters_.size() == waiters_.capacity()) {
        std::erase_if(waiters_, [](const auto& weak) { return weak.expired(); });
    }
    waiters_.push_back(waiter);
}

void notifier::notify() {
    std::erase_if(waiters_, [](const auto& weak) {
        const auto waiter = weak.lock();
        if (waiter) {
            waiter->cancel();
        }
        return !waiter;
    });
}

awaitable<bool> wait_until(notifier& changes, condition done, clock::time_point deadline) {
    return wait_until(changes, changes, std::move(done), deadline);
}

awaitable<bool> wait_until(notifier& first, notifier& second, condition done, clock::time_point deadline) {
    std::shared_ptr<asio::steady_timer> timer;
    while (!done()) {
        if (clock::now() >= deadline) {
            co_return false;
        }
        if (!timer) {
            const auto strand = co_await asio::this_coro::executor;
            timer = std::make_shared<asio::steady_timer>(strand);
            set_deadline(timer, deadline);
            first.subscribe(timer);
            if (&second != &first) {
                second.subscribe(timer);
            }
        }
        error_code notified;
        co_await timer->async_wait(asio::redirect_error(asio::use_awaitable, notified));
    }
    co_return true;
}

awaitable<void> sleep_for(clock::duration time) {
    notifier nothing;
    co_await wait_until(nothing, [] { return false; }, clock::now() + time);
}

void spawn(const executor& strand, awaitable<void> work, failure_handler on_failure) {
    start_coroutine(strand, std::move(work), [on_failure = std::move(on_failure)](const std::exception_ptr& thrown) {
        if (thrown) {
            on_failure(failure::from(thrown, errc::start_failed));
        }
    });
}

background_task::background_task(const executor& strand, awaitable<void> work) {
    state_->running = true;
    start_coroutine(strand, std::move(work), [task = state_](std::exception_ptr thrown) {
        task->running = false;
        task->thrown = std::move(thrown);
        task->changes.notify();
    });
}

awaitable<void> background_task::join(std::shared_ptr<state> task) {
    co_await wait_until(task->changes, [&] { return !task->running; });
    if (task->thrown) {
        std::rethrow_exception(task->thrown);
    }
}

watchdog::watchdog(const executor& strand, clock::time_point deadline, std::function<void()> action)
    : timer_(strand, deadline), action_(std::make_shared<std::function<void()>>(std::move(action))) {
    timer_.async_wait([weak = std::weak_ptr{action_}](boost::system::error_code) {
        if (const auto alive = weak.lock()) {
            std::exchange(*alive, nullptr)();
        }
    });
}

} // namespace cofferdam
