#pragma once

#include "guest/posix.hpp"
#include "protocol/messages.hpp"

#include <memory>

namespace cofferdam::guest {

/// Moves one of a command's output streams to the wire. The head goes out as it comes, within the host's credit. What
/// follows circles in a ring, so a flood costs one read and does not cross the engine.
class output_pump {
public:
    /// `pipe` is non-blocking.
    output_pump(protocol::stream which, descriptor pipe, const protocol::command& command);

    /// What to poll for reading; negative while the stream has ended or waits for credit.
    [[nodiscard]] int poll_fd() const { return head_left_ > 0 && credit_ == 0 ? -1 : pipe_.get(); }

    [[nodiscard]] bool ended() const { return !pipe_; }

    /// Reads once, and tells how many bytes came.
    std::size_t pump(std::string& wire);
    void grant(std::uint64_t bytes) { credit_ += bytes; }

    /// Sends what is in the ring, so that the host has a recent tail even if the container is killed.
    void flush_tail(std::string& wire);

    /// Sends all that is left, credit or not. That is one pipe's worth at most.
    void drain(std::string& wire);

    /// The pipe, if something still holds its other end.
    descriptor release() { return std::move(pipe_); }

private:
    std::size_t read(char* data, std::size_t size);
    void send(std::string& wire, std::string_view bytes) const;

    protocol::stream which_;
    descriptor pipe_;
    std::uint64_t credit_ = protocol::stream_window;
    std::uint64_t head_left_;
    std::size_t ring_size_;
    std::unique_ptr<char[]> ring_;
    std::uint64_t ring_written_ = 0; ///< Since the last flush.
};

} // namespace cofferdam::guest
