#include "pool/removal_retry_queue.hpp"

#include "base/background.hpp"

namespace cofferdam {

using namespace std::chrono_literals;

void removal_retry_queue::add(std::shared_ptr<engine> container_engine, std::string name, bool seen_gone) {
    queue_.push_back({std::move(container_engine), std::move(name), seen_gone, after(1s)});
    schedule_round();
}

void removal_retry_queue::close() {
    if (!std::exchange(closed_, true)) {
        begin_round();
    }
}

void removal_retry_queue::schedule_round() {
    if (queue_.empty() || closed_ || busy_ || std::exchange(scheduled_, true)) {
        return;
    }
    post_later(strand_, 2s, [weak = weak_from_this()] {
        if (const auto self = weak.lock(); self && !self->closed_) {
            self->scheduled_ = false;
            self->begin_round();
        }
    });
}

void removal_retry_queue::begin_round() {
    if (!queue_.empty() && !std::exchange(busy_, true)) {
        spawn(strand_, run_round(shared_from_this()),
              [self = shared_from_this()](const failure&) { self->end_round(); });
    }
}

awaitable<void> removal_retry_queue::run_round(std::shared_ptr<removal_retry_queue> self) {
    for (std::size_t failures_in_a_row = 0; failures_in_a_row < self->queue_.size();) {
        const auto removal = self->queue_.front();
        co_await sleep_for(removal.due - clock::now());
        const bool last_chance = self->closed_;
        const auto hang_deadline = after(1s);
        const auto exit = co_await removal.container_engine->remove(removal.name);
        self->queue_.pop_front();
        if (!exit.gone || !removal.seen_gone) {
            self->add(removal.container_engine, removal.name, exit.gone);
        }
        failures_in_a_row = !exit.gone && last_chance ? failures_in_a_row + 1 : 0;
        if (!exit.gone && (!self->closed_ || (last_chance && clock::now() >= hang_deadline))) {
            break;
        }
    }
    self->end_round();
}

void removal_retry_queue::end_round() {
    busy_ = false;
    schedule_round();
    changes_.notify();
}

} // namespace cofferdam
