#pragma once

#include "guest/posix.hpp"

#include <array>
#include <span>

namespace cofferdam::guest {

/// The guest's end of a Unix socket pair that carries whole messages to and from a helper process.
class message_socket {
public:
    /// Makes a new pair, and returns the helper's end. That is invalid on failure.
    descriptor open();
    void close() { *this = {}; }
    explicit operator bool() const { return static_cast<bool>(socket_); }

    /// Sends `text` with copies of up to four descriptors. It never waits.
    [[nodiscard]] bool send(std::string_view text, std::span<const int> fds = {}) const;
    /// Returns a short message, or an empty string if the helper's end is closed. Returns nothing after `timeout`.
    [[nodiscard]] std::optional<std::string> receive(std::chrono::milliseconds timeout) const;
    /// Reads one message into `buffer`, and cuts a longer one. It never waits, and returns as `receive` does.
    [[nodiscard]] std::optional<std::string_view> receive_into(std::span<char> buffer) const;
    [[nodiscard]] int poll_fd() const { return socket_.get(); }
    /// Makes the helper's further messages fail. Those that it has sent can still be received.
    void refuse_more() const;

    /// The inodes of both ends, or zeros.
    [[nodiscard]] const std::array<std::uint64_t, 2>& inodes() const { return inodes_; }

private:
    descriptor socket_;
    std::array<std::uint64_t, 2> inodes_{};
};

/// Joins fields with NUL, which none of them can contain.
std::string with_fields(std::string message, const std::vector<std::string>& fields);

} // namespace cofferdam::guest
