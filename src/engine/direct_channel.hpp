#pragma once

// The engine relays a container's stdin and stdout through two or three processes, which costs a short command as much
// as the command itself. So a guest on this machine is offered a unix socket to talk on instead.
//
// The socket's file is mounted read-only. It takes one connection, before any command runs, and is dead from then on.

#include "engine/engine.hpp"

namespace cofferdam {

class channel_offer {
public:
    /// In every error of the engine's that is about the offer.
    static constexpr std::string_view path_prefix = "/dev/shm/cofferdam-channel-";

    channel_offer();
    channel_offer(const channel_offer&) = delete;
    channel_offer& operator=(const channel_offer&) = delete;
    ~channel_offer();

    /// The file to mount; empty if there is none to offer.
    [[nodiscard]] const std::string& path() const { return path_; }

    /// `relayed`, with its stream on the connection that its guest says it has made. Throws if there is none.
    [[nodiscard]] std::shared_ptr<container> accept(const executor& strand, std::shared_ptr<container> relayed) const;

    /// Removes the offers that this user's dead processes have left.
    static void remove_abandoned();

private:
    std::string folder_;
    std::string path_;
    int lock_ = -1; ///< On the folder, from before the socket exists.
    int listener_ = -1;
};

} // namespace cofferdam
