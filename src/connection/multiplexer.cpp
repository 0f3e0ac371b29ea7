#include "connection/multiplexer.hpp"

#include <deque>

namespace cofferdam {

using protocol::frame_type;

class multiplexer::lane final : public channel {
public:
    explicit lane(std::shared_ptr<multiplexer> owner) : owner_(std::move(owner)), id_(++owner_->last_lane_) {}
    lane(const lane&) = delete;
    lane& operator=(const lane&) = delete;

    ~lane() override {
        if (owner_->awaiting_.erase(id_) > 0) {
            owner_->wake_->notify();
        }
    }

    [[nodiscard]] const std::string& name() const override { return owner_->link_->name(); }
    void flush() override { owner_->link_->flush(); }
    void kill() override { owner_->link_->kill(); }
    awaitable<container_exit> close() override { return owner_->close(); }
    [[nodiscard]] bool broken() const override { return owner_->broken_ && inbox_.empty(); }

    void reject(std::string reason) override {
        inbox_.clear();
        owner_->link_->reject(std::move(reason));
        owner_->break_lanes();
    }

    std::string& outbox() override {
        if (std::exchange(owner_->sending_for_, id_) != id_) {
            owner_->link_->queue(protocol::select{id_});
        }
        if (!std::exchange(begun_, true)) {
            owner_->awaiting_.emplace(id_, this);
            owner_->ensure_pumping();
        }
        return owner_->link_->outbox();
    }

    std::optional<protocol::frame> next(const shared_event& wake) override {
        listener_ = wake;
        if (inbox_.empty()) {
            return std::nullopt;
        }
        current_ = std::move(inbox_.front());
        inbox_.pop_front();
        return protocol::frame{current_.first, current_.second};
    }

    /// The inbox stays small: the pump takes one read at a time, and the command has its turn before the next.
    void deliver(const protocol::frame& frame) {
        inbox_.emplace_back(frame.type, frame.payload);
        notify();
    }

    void notify() const {
        if (listener_) {
            listener_->notify();
        }
    }

private:
    std::shared_ptr<multiplexer> owner_;
    std::uint64_t id_;
    bool begun_ = false;
    shared_event listener_;
    std::deque<std::pair<frame_type, std::string>> inbox_;
    std::pair<frame_type, std::string> current_;
};

multiplexer::multiplexer(executor strand, std::shared_ptr<guest_connection> link, std::chrono::milliseconds lifetime)
    : strand_(std::move(strand)), link_(std::move(link)), wake_(std::make_shared<event>(strand_)) {
    link_->queue(protocol::lease{static_cast<std::uint64_t>(lifetime.count())});
    link_->flush();
}

std::unique_ptr<channel> multiplexer::open_lane() {
    return std::make_unique<lane>(shared_from_this());
}

void multiplexer::ensure_pumping() {
    if (!broken_ && !std::exchange(pumping_, true)) {
        spawn(strand_, pump(shared_from_this()));
    }
}

void multiplexer::break_lanes() {
    broken_ = true;
    wake_->notify();
    for (const auto& [id, one] : awaiting_) {
        one->notify();
    }
}

void multiplexer::route(const protocol::frame& frame) {
    if (frame.type == frame_type::select) {
        receiving_for_ = protocol::decode<protocol::select>(frame.payload).value_or(protocol::select{}).job;
        return;
    }
    const auto found = awaiting_.find(receiving_for_);
    if (found == awaiting_.end()) {
        // A lane is given up early only with its container.
        if (!link_->killed()) {
            link_->reject("the guest sent a frame for a command that is not running");
        }
        return;
    }
    found->second->deliver(frame);
    if (frame.type == frame_type::finished || frame.type == frame_type::start_failed) {
        awaiting_.erase(found);
    }
}

awaitable<void> multiplexer::pump(std::shared_ptr<multiplexer> self) {
    while (!self->broken_ && (!self->awaiting_.empty() || self->link_->has_tunnel())) {
        if (const auto frame = self->link_->next(self->wake_)) {
            self->route(*frame);
        } else if (self->link_->broken()) {
            self->break_lanes();
        } else {
            co_await self->wake_->wait();
        }
    }
    self->pumping_ = false;
}

awaitable<container_exit> multiplexer::close() {
    const auto self = shared_from_this();
    if (!std::exchange(closing_, true)) {
        break_lanes();
        ending_ = co_await link_->close();
        closers_.notify();
    }
    const auto wake = std::make_shared<event>(strand_);
    while (!ending_) {
        closers_.add(wake);
        co_await wake->wait();
    }
    co_return *ending_;
}

} // namespace cofferdam
