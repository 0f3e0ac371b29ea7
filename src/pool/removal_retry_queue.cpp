#include "pool/removal_retry_queue.hpp"

#include "base/background.hpp"

namespace cofferdam {

using namespace std::chrono_literals;

void removal_retry_queue::add(std::shared_ptr<engine> from, std::string name, bool seen_gone) {
    queue_.push_back({std::move(from), std::move(name), seen_gone, after(1s)});
    schedule();
}

void removal_retry_queue::close() {
    if (!std::exchange(closed_, true)) {
        begin();
    }
}

void removal_retry_queue::schedule() {
    if (queue_.empty() || closed_ || busy_ || std::exchange(scheduled_, true)) {
        return;
    }
    post_later(strand_, 2s, [weak = weak_from_this()] {
        if (const auto self = weak.lock(); self && !self->closed_) {
            self->scheduled_ = false;
            self->begin();
        }
    });
}

void removal_retry_queue::begin() {
    if (!queue_.empty() && !std::exchange(busy_, true)) {
        spawn(strand_, work(shared_from_this()));
    }
}

awaitable<void> removal_retry_queue::work(std::shared_ptr<removal_retry_queue> self) {
    for (std::size_t refusals = 0; refusals < self->queue_.size();) {
        const auto one = self->queue_.front();
        co_await sleep_for(one.due - clock::now());
        const bool last_chance = self->closed_;
        const auto hangs_from = after(1s);
        const auto end = co_await one.from->remove(one.name);
        self->queue_.pop_front();
        if (!end.gone || !one.seen_gone) {
            self->add(one.from, one.name, end.gone);
        }
        refusals = !end.gone && last_chance ? refusals + 1 : 0;
        if (!end.gone && (!self->closed_ || (last_chance && clock::now() >= hangs_from))) {
            break;
        }
    }
    self->busy_ = false;
    self->schedule();
    self->watchers_.notify();
}

} // namespace cofferdam
