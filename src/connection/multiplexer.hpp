#pragma once

#include "connection/guest_connection.hpp"

#include <map>

namespace cofferdam {

/// Shares a sandbox's link among its commands. Like the link, it reads only while a command is under way; or always, if
/// there is a tunnel.
class multiplexer : public std::enable_shared_from_this<multiplexer> {
public:
    /// Makes the container a sandbox, which ends by itself after `lifetime`.
    multiplexer(executor strand, std::shared_ptr<guest_connection> link, std::chrono::milliseconds lifetime);

    /// For one command.
    std::unique_ptr<channel> open_lane();

    /// The container has gone, or is going.
    [[nodiscard]] bool broken() const { return broken_ || link_->killed(); }
    /// As the link's, for any number of callers at once. Every lane is broken from then on.
    awaitable<container_exit> close();

private:
    class lane;

    void ensure_pumping();
    void break_lanes();
    void route(const protocol::frame& frame);
    static awaitable<void> pump(std::shared_ptr<multiplexer> self);

    executor strand_;
    std::shared_ptr<guest_connection> link_;
    shared_event wake_;
    std::map<std::uint64_t, lane*> awaiting_; ///< The lanes whose commands have not ended.
    std::uint64_t last_lane_ = 0;
    std::uint64_t sending_for_ = 0;
    std::uint64_t receiving_for_ = 0;

    bool pumping_ = false;
    bool broken_ = false;
    bool closing_ = false;
    std::optional<container_exit> ending_;
    watchers closers_;
};

} // namespace cofferdam
