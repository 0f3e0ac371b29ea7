#pragma once

#include "engine/engine.hpp"
#include "protocol/codec.hpp"

namespace cofferdam {

/// The frames of one command at a time: a whole link, or a lane of a sandbox's.
class channel {
public:
    virtual ~channel() = default;

    /// Of the container.
    [[nodiscard]] virtual const std::string& name() const = 0;

    template <class Message>
    void queue(Message message) {
        protocol::append_message(outbox(), std::move(message));
    }
    void queue(protocol::frame_type type, std::string_view payload = {}) {
        protocol::append_frames(outbox(), type, payload);
    }
    /// Starts sending what is queued.
    virtual void flush() = 0;

    /// The next frame, valid until the next call. If there is none, `wake` is notified when there may be.
    virtual std::optional<protocol::frame> next(const shared_event& wake) = 0;

    /// The guest has broken the protocol. No more frames are given.
    virtual void reject(std::string reason) = 0;
    /// No frame will come, now that `next` has given none.
    [[nodiscard]] virtual bool broken() const = 0;

    /// Has the engine kill the container, in the background.
    virtual void kill() = 0;
    /// Ends the container and waits until it is gone. A second call, after the first, gives the same answer.
    virtual awaitable<container_exit> close() = 0;

    /// Where whole frames are to be appended.
    virtual std::string& outbox() = 0;
};

} // namespace cofferdam
