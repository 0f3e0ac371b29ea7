#pragma once

#include "connection/port_connection.hpp"

#include <map>

namespace cofferdam {

/// Shares a sandbox's connection among jobs that run at the same time, and connections to its ports. It reads only
/// while something is expected from the guest, or always if the sandbox has a network tunnel.
class multiplexer : public std::enable_shared_from_this<multiplexer> {
public:
    /// Makes the container a sandbox. `on_news` is called when `usage` has changed, and when the connection breaks.
    multiplexer(executor strand, std::shared_ptr<guest_connection> connection, protocol::become_sandbox limits,
                std::function<void()> on_news);

    /// Returns a channel for one job.
    std::unique_ptr<channel> open_channel();

    /// Whether any such channel exists. Its user notices if the connection breaks.
    [[nodiscard]] bool has_channels() const { return channels_ > 0; }

    /// Begins a connection to a port. It counts until `disconnect`, which may be called more than once.
    std::shared_ptr<port_connection> connect(std::uint16_t port);
    void disconnect(port_connection& port);
    [[nodiscard]] std::size_t port_count() const { return ports_.size(); }
    void fail_ports(error_code error);

    /// Sends `request` under the next number, and returns that. See `protocol::usage::answered`.
    std::uint64_t ask_usage(protocol::ask_usage request);
    [[nodiscard]] bool awaits_usage() const { return usage_.answered < last_usage_request_; }
    /// The guest's latest report.
    [[nodiscard]] const protocol::usage& usage() const { return usage_; }

    /// Between these two calls it reads, and so notices the container's end at once.
    void begin_watch();
    void end_watch();
    /// Notified with each `on_news`, and when a connection to a port is closed.
    notifier& changes() { return changes_; }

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

    [[nodiscard]] bool expects_frames() const;
    void start_reading();
    /// Call when a reason to read has gone without a frame from the guest.
    void stop_reading_if_idle();
    static awaitable<void> read_frames(std::shared_ptr<multiplexer> self);
    /// Routes the frames that have arrived. Returns true once there is no reason to read more.
    bool route_frames();
    void route(const protocol::frame& frame);
    // These two return false if the frame breaks the protocol.
    bool route_to_port(const protocol::frame& frame);
    bool take_usage(const protocol::frame& frame);
    void break_channels();

    executor strand_;
    std::shared_ptr<guest_connection> connection_;
    std::map<std::uint64_t, sandbox_channel*> active_; ///< The channels whose jobs have not ended, by job id.
    std::function<void()> on_news_;
    notifier changes_;
    std::size_t channels_ = 0;
    std::map<std::uint64_t, std::shared_ptr<port_connection>> ports_;
    std::uint64_t next_port_id_ = protocol::first_port_connection;
    protocol::usage usage_;
    std::uint64_t last_usage_request_ = 0;
    std::size_t watchers_ = 0;
    std::uint64_t last_job_id_ = 0;
    std::uint64_t outgoing_job_id_ = 0;
    std::uint64_t incoming_job_id_ = 0;
    clock::time_point running_since_ = clock::time_point::min();
    bool reading_ = false;
    bool broken_ = false;
};

} // namespace cofferdam
