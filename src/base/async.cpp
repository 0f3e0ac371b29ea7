#include "base/async.hpp"

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>

namespace cofferdam {

clock::time_point after(std::chrono::milliseconds time) {
    return clock::now() + std::min<std::chrono::milliseconds>(time, std::chrono::years{100});
}

void spawn(const executor& strand, awaitable<void> task) {
    asio::post(strand, [strand, task = std::move(task)]() mutable {
        asio::co_spawn(strand, std::move(task), [](const std::exception_ptr& thrown) {
            if (thrown) {
                std::rethrow_exception(thrown);
            }
        });
    });
}

awaitable<void> sleep_for(clock::duration time) {
    event nothing{co_await asio::this_coro::executor};
    co_await nothing.wait(clock::now() + time);
}

awaitable<void> event::wait(clock::time_point deadline) {
    timer_.expires_at(deadline);
    boost::system::error_code notified;
    co_await timer_.async_wait(asio::redirect_error(asio::use_awaitable, notified));
}

void watchers::add(const shared_event& wake) {
    // Before each growth, so that waits that were given up do not pile up.
    if (events_.size() == events_.capacity()) {
        std::erase_if(events_, [](const auto& weak) { return weak.expired(); });
    }
    events_.push_back(wake);
}

void watchers::notify() {
    for (const auto& weak : events_) {
        if (const auto wake = weak.lock()) {
            wake->notify();
        }
    }
    events_.clear();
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
