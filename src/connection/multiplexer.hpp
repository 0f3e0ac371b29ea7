#pragma once

#include "connection/guest_connection.hpp"

#include <map>

namespace cofferdam {

/// Shares a sandbox's connection among jobs that run at the same time. It reads only while a job is in progress, or
/// always if the sandbox has a network tunnel.
class multiplexer : public std::enable_shared_from_this<multiplexer> {
public:
    /// Makes the container a sandbox, whose guest ends all processes by itself after `lifetime`.
    multiplexer(executor strand, std::shared_ptr<guest_connection> connection, std::chrono::milliseconds lifetime);

    /// Returns a channel for one job.
    std::unique_ptr<channel> open_channel();

    /// Returns the CPU time of the sandbox's processes since the last call or the last job's end. It is 0 if the guest
    /// does not answer by the deadline, and the sandbox must then be closed.
    awaitable<std::chrono::microseconds> ask_cpu_time(clock::time_point deadline);

    /// Says whether the engine may have paused the container, whose guest then cannot answer.
    void set_paused(bool paused) { running_since_ = paused ? never : clock::now(); }

    /// Whether the container has gone, or is being killed.
    [[nodiscard]] bool broken() const { return broken_ || connection_->killed(); }

    /// Breaks every channel, and closes the connection.
    awaitable<container_exit> close();

private:
    class sandbox_channel;

    void start_reading();
    static awaitable<void> read_frames(std::shared_ptr<multiplexer> self);
    /// Routes the frames that have arrived. Returns true once there is no reason to read more.
    bool route_frames();
    void route(const protocol::frame& frame);
    void break_channels();

    executor strand_;
    std::shared_ptr<guest_connection> connection_;
    std::map<std::uint64_t, sandbox_channel*> active_; ///< The channels whose jobs have not ended, by job id.
    std::uint64_t last_job_id_ = 0;
    std::uint64_t outgoing_job_id_ = 0;
    std::uint64_t incoming_job_id_ = 0;
    clock::time_point running_since_ = clock::time_point::min();
    bool reading_ = false;
    bool broken_ = false;
};

} // namespace cofferdam
