#include "connection/guest_connection.hpp"

#include "base/text.hpp"
#include "protocol/tunnel.hpp"

namespace cofferdam {

using namespace std::chrono_literals;

guest_connection::guest_connection(executor strand, std::shared_ptr<container> box,
                                   std::chrono::milliseconds stop_timeout)
    : strand_(std::move(strand)), container_(std::move(box)), stop_timeout_(stop_timeout),
      own_wake_(std::make_shared<event>(strand_)), listener_(own_wake_) {}

void guest_connection::flush() {
    if (!sending_.empty() || outbox_.empty()) {
        return;
    }
    sending_.swap(outbox_);
    // A failure shows as the end of what is read.
    container_->write(sending_, [self = shared_from_this()](bool written) {
        if (written) {
            std::string{}.swap(self->sending_);
            self->flush();
        }
    });
}

void guest_connection::read_more() {
    if (reading_ || ended_) {
        return;
    }
    if (!fault_.empty()) {
        // Reading goes on, since an engine cannot kill a container whose output is stuck.
        decoder_ = {};
    }
    reading_ = true;
    container_->read(decoder_.prepare(), [self = shared_from_this()](std::size_t size) {
        self->reading_ = false;
        self->ended_ = size == 0;
        self->decoder_.commit(size);
        self->listener_->notify();
    });
}

std::optional<protocol::frame> guest_connection::next(const shared_event& wake) {
    while (const auto frame = fault_.empty() ? decoder_.next() : std::nullopt) {
        if (!tunnel_ || !protocol::is_of_tunnel(*frame)) {
            return frame;
        }
        if (!tunnel_(*frame)) {
            reject("the guest broke the tunnel's protocol");
        }
    }
    if (decoder_.corrupt()) {
        reject("unexpected data " + quote(decoder_.pending().substr(0, 200)));
    }
    listener_ = wake;
    read_more();
    return std::nullopt;
}

void guest_connection::reject(std::string reason) {
    if (fault_.empty()) {
        fault_ = std::move(reason);
    }
}

awaitable<std::optional<std::string>> guest_connection::receive(protocol::frame_type expected,
                                                                clock::time_point deadline) {
    flush();
    for (;;) {
        if (const auto frame = next(own_wake_)) {
            if (frame->type == expected) {
                co_return std::string{frame->payload};
            }
            reject("the guest sent a frame out of order");
        }
        if (broken() || clock::now() >= deadline) {
            co_return std::nullopt;
        }
        co_await own_wake_->wait(deadline);
    }
}

awaitable<bool> guest_connection::ping() {
    queue(protocol::frame_type::ping);
    const auto answer = co_await receive(protocol::frame_type::pong, after(2s));
    co_return answer.has_value();
}

void guest_connection::kill() {
    if (!std::exchange(killed_, true)) {
        killing_ = true;
        spawn(strand_, run_kill(shared_from_this()));
    }
}

awaitable<void> guest_connection::run_kill(std::shared_ptr<guest_connection> self) {
    co_await self->container_->kill();
    self->killing_ = false;
    self->own_wake_->notify();
}

awaitable<void> guest_connection::drain(clock::time_point deadline) {
    for (;;) {
        while (next(own_wake_)) {
        }
        if (ended_ || clock::now() >= deadline) {
            co_return;
        }
        co_await own_wake_->wait(deadline);
    }
}

awaitable<container_exit> guest_connection::close() {
    if (ending_) {
        co_return *ending_;
    }
    // A guest exits when its stdin ends. The engine is asked only about one that does not.
    const auto deadline = after(stop_timeout_);
    container_->close_input();
    if (fault_.empty()) {
        co_await drain(std::min(deadline, after(3s)));
    }
    if (!ended_) {
        kill();
        co_await drain(deadline);
    }
    auto end = co_await container_->remove();
    while (killing_) {
        co_await own_wake_->wait();
    }
    if (!fault_.empty()) {
        end.message = end.message.empty() ? fault_ : fault_ + "; " + end.message;
    }
    ending_ = end;
    co_return end;
}

} // namespace cofferdam
