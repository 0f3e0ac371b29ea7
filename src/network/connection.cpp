#include "network/connection.hpp"

#include "connection/guest_connection.hpp"

namespace cofferdam::network {
namespace {

using namespace std::chrono_literals;

constexpr auto half_closed_idle_timeout = 30s;

} // namespace

void connection::throw_if_aborted() const {
    if (aborted_) {
        throw disconnected{};
    }
}

void connection::send_event(protocol::tunnel_event::kinds kind, std::uint64_t number) {
    if (guest_) {
        guest_->queue(protocol::tunnel_event{id_, kind, number});
        guest_->flush();
    }
}

awaitable<std::string> connection::read() {
    co_await wait_until(changes_, [this] { return !inbox_.empty() || half_closed_ || aborted_; });
    throw_if_aborted();
    if (!half_closed_) {
        send_event(protocol::tunnel_event::credit, inbox_.size());
    }
    co_return std::exchange(inbox_, {});
}

awaitable<void> connection::write(std::string_view bytes) {
    while (!bytes.empty()) {
        co_await wait_until(changes_, [this] { return credit_ > 0 || aborted_; });
        throw_if_aborted();
        last_activity_ = clock::now();
        if (guest_->outbox().size() > protocol::max_queued_for_guest) {
            // Nothing announces that the outbox has drained, so it is polled.
            co_await wait_until(changes_, [this] { return aborted_; }, after(10ms));
            continue;
        }
        const auto part = bytes.substr(0, std::min(credit_, protocol::tunnel_data::max_bytes));
        bytes.remove_prefix(part.size());
        credit_ -= part.size();
        protocol::tunnel_data{id_, part}.append_to(guest_->outbox());
        guest_->flush();
    }
}

void connection::finish(protocol::tunnel_event::kinds final_event) {
    send_event(final_event);
    detach();
}

void connection::detach() {
    guest_.reset();
    abort();
}

void connection::abort() {
    aborted_ = true;
    changes_.notify();
}

awaitable<void> connection::wait_until_abandoned() {
    for (bool idle = false; !idle && !aborted_;) {
        // Without credit, a pause in the writing is the client's slowness and not a sign that it has gone.
        co_await wait_until(changes_, [this] { return aborted_ || (half_closed_ && credit_ > 0); });
        const auto since = last_activity_;
        const auto interrupted = [&] { return aborted_ || credit_ == 0 || last_activity_ != since; };
        const bool active = co_await wait_until(changes_, interrupted, since + half_closed_idle_timeout);
        idle = !active;
    }
}

bool connection::on_data(std::string_view bytes) {
    inbox_ += bytes;
    changes_.notify();
    return !half_closed_ && inbox_.size() <= protocol::tunnel_window;
}

bool connection::on_event(const protocol::tunnel_event& received) {
    changes_.notify();
    switch (received.kind) {
    case protocol::tunnel_event::credit:
        credit_ += std::min(received.number, protocol::wide_tunnel_window - credit_);
        break;
    case protocol::tunnel_event::end:
        half_closed_ = true;
        break;
    case protocol::tunnel_event::abort:
        aborted_ = true;
        return true;
    default:
        return false;
    }
    last_activity_ = clock::now();
    return true;
}

} // namespace cofferdam::network
