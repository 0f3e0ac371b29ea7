#include "network/connection.hpp"

namespace cofferdam::network {
namespace {

using namespace std::chrono_literals;
using event_kind = protocol::tunnel_event::kinds;

constexpr auto longest_silence = 30s;
/// Credit is the guest's word. One that grants it and does not read gets no more than this queued.
constexpr std::size_t largest_outbox = 16UL << 20U;

} // namespace

awaitable<void> connection::wait(clock::time_point deadline) {
    const auto wake = std::make_shared<event>(strand_);
    watchers_.add(wake);
    co_await wake->wait(deadline);
}

void connection::throw_if_aborted() const {
    if (aborted_) {
        throw disconnected{};
    }
}

void connection::send(event_kind kind, std::uint64_t number) {
    if (link_) {
        link_->queue(protocol::tunnel_event{id_, kind, number});
        link_->flush();
    }
}

awaitable<std::string> connection::read() {
    while (inbox_.empty() && !ended_ && !aborted_) {
        co_await wait();
    }
    throw_if_aborted();
    if (!ended_) {
        send(event_kind::credit, inbox_.size());
    }
    co_return std::exchange(inbox_, {});
}

awaitable<void> connection::write(std::string_view bytes) {
    while (!bytes.empty()) {
        throw_if_aborted();
        last_use_ = clock::now();
        if (credit_ == 0 || link_->outbox().size() > largest_outbox) {
            co_await wait(credit_ == 0 ? clock::time_point::max() : after(10ms));
            continue;
        }
        const auto part = bytes.substr(0, std::min(credit_, protocol::tunnel_data::most));
        bytes.remove_prefix(part.size());
        credit_ -= part.size();
        link_->queue(protocol::tunnel_data{id_, std::string{part}});
        link_->flush();
    }
}

void connection::finish(event_kind how) {
    send(how);
    cut();
}

void connection::cut() {
    link_.reset();
    abort();
}

void connection::abort() {
    aborted_ = true;
    watchers_.notify();
}

awaitable<void> connection::await_silence() {
    while (!aborted_ && !(ended_ && credit_ > 0 && clock::now() >= last_use_ + longest_silence)) {
        co_await wait(ended_ && credit_ > 0 ? last_use_ + longest_silence : clock::time_point::max());
    }
}

bool connection::on_data(std::string_view bytes) {
    inbox_ += bytes;
    watchers_.notify();
    return !ended_ && inbox_.size() <= protocol::tunnel_window;
}

bool connection::on_event(const protocol::tunnel_event& news) {
    watchers_.notify();
    switch (news.kind) {
    case event_kind::credit:
        credit_ += std::min(news.number, protocol::tunnel_window - credit_);
        break;
    case event_kind::end:
        ended_ = true;
        break;
    case event_kind::abort:
        aborted_ = true;
        return true;
    default:
        return false;
    }
    last_use_ = clock::now();
    return true;
}

} // namespace cofferdam::network
