#include "connection/guest_connection.hpp"

#include "base/text.hpp"
#include "protocol/tunnel.hpp"

namespace cofferdam {

using namespace std::chrono_literals;

guest_connection::guest_connection(executor strand, std::shared_ptr<container> stream,
                                   std::chrono::milliseconds stop_timeout)
    : strand_(std::move(strand)), container_(std::move(stream)), stop_timeout_(stop_timeout) {}

void guest_connection::flush() {
    if (!sending_.empty() || outbox_.empty()) {
        return;
    }
    sending_.swap(outbox_);
    // A failed write needs no report, because the reader then sees the end of the stream.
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
    if (!protocol_error_.empty()) {
        // Reading goes on, because an engine cannot kill a container whose output is stuck.
        decoder_ = {};
    }
    reading_ = true;
    container_->read(decoder_.prepare(), [self = shared_from_this()](std::size_t size) {
        self->reading_ = false;
        self->ended_ = size == 0;
        self->decoder_.commit(size);
        self->changes_.notify();
    });
}

std::optional<protocol::frame> guest_connection::next() {
    while (const auto frame = protocol_error_.empty() ? decoder_.next() : std::nullopt) {
        if (!tunnel_ || !protocol::is_tunnel_frame(*frame) || protocol::is_port_frame(*frame)) {
            return frame;
        }
        if (!tunnel_(*frame)) {
            reject("the guest broke the tunnel's protocol");
        }
    }
    if (decoder_.corrupt()) {
        reject("unexpected data " + quote(decoder_.pending().substr(0, 200)));
    }
    read_more();
    return std::nullopt;
}

void guest_connection::reject(std::string reason) {
    if (protocol_error_.empty()) {
        protocol_error_ = std::move(reason);
    }
}

awaitable<std::optional<std::string>> guest_connection::receive(protocol::frame_type expected,
                                                                clock::time_point deadline) {
    flush();
    std::optional<std::string> payload;
    const auto answered = [&] {
        if (const auto frame = next(); frame && frame->type == expected) {
            payload = frame->payload;
        } else if (frame) {
            reject("the guest sent a frame out of order");
        }
        return payload || broken();
    };
    co_await wait_until(changes_, answered, deadline);
    co_return payload;
}

awaitable<bool> guest_connection::ping() {
    queue(protocol::frame_type::ping);
    const auto answer = co_await receive(protocol::frame_type::pong, after(2s));
    co_return answer.has_value();
}

awaitable<void> guest_connection::fetch_image_id(clock::time_point deadline) {
    if (!asked_image_id_) {
        const auto stream = container_;
        image_id_ = co_await stream->image_id(deadline);
        asked_image_id_ = true;
    }
}

void guest_connection::request_reset() {
    if (!std::exchange(reset_requested_, true)) {
        queue(protocol::frame_type::reset);
    }
}

awaitable<std::string> guest_connection::reset(std::function<void()> on_slow) {
    request_reset();
    const auto deadline = after(5s);
    auto answer = co_await receive(protocol::frame_type::reset_done, after(100ms));
    if (!answer && !broken()) {
        if (on_slow) {
            on_slow();
        }
        answer = co_await receive(protocol::frame_type::reset_done, deadline);
    }
    reset_requested_ = false;
    const auto report = answer ? protocol::decode<protocol::reset_done>(*answer) : std::nullopt;
    if (!report) {
        co_return "it did not confirm its reset";
    }
    co_return report->difference.empty() ? "" : "its reset was incomplete: " + one_line(report->difference);
}

void guest_connection::kill() {
    if (!std::exchange(killed_, true)) {
        kill_ = {strand_, kill_container(container_)};
    }
}

awaitable<void> guest_connection::kill_container(std::shared_ptr<container> target) {
    co_await target->kill();
}

awaitable<void> guest_connection::discard_input_until_end(clock::time_point deadline) {
    const auto at_end = [this] {
        while (next()) {
        }
        return ended_;
    };
    co_await wait_until(changes_, at_end, deadline);
}

awaitable<container_exit> guest_connection::close() {
    async_lock lock{closing_, strand_};
    co_await lock.acquire();
    if (exit_) {
        co_return *exit_;
    }
    // A guest exits when its stdin ends. The engine is asked to kill only one that does not.
    const auto deadline = after(stop_timeout_);
    container_->close_input();
    if (protocol_error_.empty()) {
        co_await discard_input_until_end(std::min(deadline, after(3s)));
    }
    if (!ended_) {
        kill();
        co_await discard_input_until_end(deadline);
    }
    auto exit = co_await container_->remove();
    co_await wait_until(kill_.changes(), [this] { return kill_.done(); });
    if (!protocol_error_.empty()) {
        exit.message = exit.message.empty() ? protocol_error_ : protocol_error_ + "; " + exit.message;
    }
    exit_ = exit;
    co_return exit;
}

} // namespace cofferdam
