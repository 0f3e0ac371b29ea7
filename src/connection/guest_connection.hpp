#pragma once

#include "connection/channel.hpp"
#include "engine/direct_channel.hpp"

namespace cofferdam {

class workspace_copier;

/// The host's end of the conversation with one guest. It reads only while someone wants a frame, so an idle link is no
/// work for the executor.
class guest_connection final : public channel, public std::enable_shared_from_this<guest_connection> {
public:
    guest_connection(executor strand, std::shared_ptr<container> box, std::chrono::milliseconds stop_timeout);

    [[nodiscard]] const std::string& name() const override { return container_->name(); }
    [[nodiscard]] clock::duration age() const { return clock::now() - born_; }

    /// Set if its workspace travels.
    std::shared_ptr<cofferdam::workspace_copier> workspace_copier;

    std::string& outbox() override { return outbox_; }
    void flush() override;
    std::optional<protocol::frame> next(const shared_event& wake) override;

    /// Waits for a frame, and rejects any other than `expected`. Nothing at the deadline too.
    awaitable<std::optional<std::string>> receive(protocol::frame_type expected, clock::time_point deadline);

    /// Follows the guest to the offered socket, straight after its `hello`.
    void move_to(const channel_offer& offer) { container_ = offer.accept(strand_, container_); }

    /// From now on `next` gives the tunnel's frames to `take`, which says false of one that breaks the protocol.
    void divert_tunnel(std::function<bool(const protocol::frame&)> take) { tunnel_ = std::move(take); }
    [[nodiscard]] bool has_tunnel() const { return static_cast<bool>(tunnel_); }

    /// Whether the guest is there and answers soon.
    awaitable<bool> ping();

    void reject(std::string reason) override;
    [[nodiscard]] bool broken() const override { return ended_ || !fault_.empty(); }
    [[nodiscard]] bool killed() const { return killed_; }
    void kill() override;
    awaitable<container_exit> close() override;

private:
    void read_more();
    awaitable<void> drain(clock::time_point deadline);
    static awaitable<void> run_kill(std::shared_ptr<guest_connection> self);

    executor strand_;
    std::shared_ptr<container> container_;
    std::chrono::milliseconds stop_timeout_;
    clock::time_point born_ = clock::now();
    shared_event own_wake_;
    shared_event listener_;

    protocol::frame_decoder decoder_;
    std::function<bool(const protocol::frame&)> tunnel_;
    bool reading_ = false;
    bool ended_ = false;
    std::string fault_;

    std::string outbox_;
    std::string sending_; ///< Not empty while a write is pending, and for good after one has failed.

    bool killed_ = false;
    bool killing_ = false;
    std::optional<container_exit> ending_;
};

} // namespace cofferdam
