#pragma once

#include "engine/engine.hpp"
#include "protocol/codec.hpp"

namespace cofferdam {

/// Carries the frames of one job at a time. It is a whole `guest_connection`, or one job's share of a sandbox's.
class channel {
public:
    virtual ~channel() = default;

    /// The container's name.
    [[nodiscard]] virtual const std::string& name() const = 0;

    template <class Message>
    void queue(Message message) {
        protocol::append_message(outbox(), std::move(message));
    }
    void queue(protocol::frame_type type, std::string_view payload = {}) {
        protocol::append_frames(outbox(), type, payload);
    }
    /// The buffer of frames that have not been sent yet. Append only whole frames.
    virtual std::string& outbox() = 0;
    /// Starts sending what is queued.
    virtual void flush() = 0;

    /// Returns the next frame, which is valid until the next call. If there is none yet, it starts reading.
    virtual std::optional<protocol::frame> next() = 0;
    /// Notified when `next` may have a frame, or the channel has broken.
    virtual notifier& changes() = 0;

    /// Records that the guest has broken the protocol. `next` gives no more frames.
    virtual void reject(std::string reason) = 0;
    /// Whether no more frames will come. Ask after `next` has returned none.
    [[nodiscard]] virtual bool broken() const = 0;

    /// When the container was last resumed after a pause, or `never` while it may be paused.
    [[nodiscard]] virtual clock::time_point running_since() const { return clock::time_point::min(); }

    /// Has the engine kill the container, in the background.
    virtual void kill() = 0;
    /// Ends the container and waits until it is gone. Every call gets the same answer.
    virtual awaitable<container_exit> close() = 0;

    /// Whether a job has been sent whose end the guest has not reported. `execution` keeps this up to date.
    bool job_in_progress = false;
};

} // namespace cofferdam
