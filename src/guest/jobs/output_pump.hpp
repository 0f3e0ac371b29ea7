#pragma once

#include "guest/posix.hpp"
#include "protocol/messages.hpp"

#include <memory>

namespace cofferdam::guest {

/// Turns one of a job's output streams into frames for the host. The head of the stream is sent as it arrives, within
/// the host's credit. The rest goes into a ring buffer, so a flood of output is only read, and never crosses the
/// engine.
class output_pump {
public:
    /// `pipe` must be non-blocking.
    output_pump(protocol::stream stream, descriptor pipe, const protocol::command& command);

    /// The descriptor to poll for reading. It is negative if the stream has ended, is paused or waits for the host.
    [[nodiscard]] int poll_fd(const std::string& outgoing) const {
        const bool waits_for_host =
            head_bytes_left_ > 0 && (credit_ == 0 || outgoing.size() >= protocol::stream_window);
        return waits_for_host || paused_until_ != clock::time_point::max() ? -1 : pipe_.get();
    }

    /// When to call `resume`. After many small writes the pump pauses, since waking the guest for each would take
    /// longer than the command does.
    [[nodiscard]] clock::time_point paused_until() const { return paused_until_; }
    void resume() { paused_until_ = clock::time_point::max(); }
    void stop_pausing() {
        may_pause_ = false;
        resume();
    }

    [[nodiscard]] bool ended() const { return !pipe_; }

    /// Reads from the pipe, and again while it is full and the host takes more.
    void pump(std::string& outgoing);
    void add_credit(std::uint64_t bytes) { credit_ += bytes; }

    /// Sends what is in the ring buffer, so that the host has a recent tail even if the container is killed.
    void flush_tail(std::string& outgoing);

    /// Sends all remaining output, even without credit. That is at most the capacity of the pipe.
    void drain(std::string& outgoing);

    /// Gives up the pipe, which is valid if the stream has not ended.
    descriptor release() { return std::move(pipe_); }

private:
    /// Returns the number of bytes read.
    std::size_t pump_once(std::string& outgoing);
    /// A larger pipe means fewer reads. If the kernel refuses, that only costs speed.
    void widen_pipe();
    std::size_t read(char* data, std::size_t size);
    void send(std::string& outgoing, std::string_view bytes) const;

    protocol::stream stream_;
    descriptor pipe_;
    std::uint64_t credit_ = protocol::stream_window;
    std::uint64_t head_bytes_left_;
    bool is_wide_ = false;
    bool may_pause_;
    std::uint64_t small_reads_ = 0; ///< In a row.
    clock::time_point paused_until_ = clock::time_point::max();
    std::size_t ring_size_;
    std::unique_ptr<char[]> ring_;
    std::uint64_t ring_written_ = 0; ///< The bytes written to the ring buffer since the last flush.
};

} // namespace cofferdam::guest
