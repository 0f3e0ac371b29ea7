#pragma once

#include <array>
#include <cerrno>
#include <string_view>
#include <utility>

#include <fcntl.h>
#include <unistd.h>

namespace cofferdam {

/// Owns a file descriptor. The guest uses this too.
class descriptor {
public:
    descriptor() = default;
    explicit descriptor(int fd) : fd_(fd) {}
    descriptor(descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
    ~descriptor() { close(); }

    descriptor& operator=(descriptor&& other) noexcept {
        std::swap(fd_, other.fd_);
        other.close();
        return *this;
    }

    void close() {
        if (fd_ >= 0) {
            ::close(std::exchange(fd_, -1));
        }
    }
    /// Gives up ownership, once another object has taken it.
    void release() { fd_ = -1; }
    [[nodiscard]] int get() const { return fd_; }
    explicit operator bool() const { return fd_ >= 0; }

private:
    int fd_ = -1;
};

/// The two ends of a pipe or a FIFO.
struct pipe_ends {
    descriptor read;
    descriptor write;
};

/// Both ends are invalid on failure.
inline pipe_ends make_pipe() {
    std::array fds{-1, -1};
    if (::pipe2(fds.data(), O_CLOEXEC) != 0) {
        return {};
    }
    return {descriptor{fds[0]}, descriptor{fds[1]}};
}

/// Writes all of `bytes`. Returns false, with errno set, if it cannot.
inline bool write_all(int fd, std::string_view bytes) {
    while (!bytes.empty()) {
        const auto size = ::write(fd, bytes.data(), bytes.size());
        if (size < 0 && errno != EINTR) {
            return false;
        }
        bytes.remove_prefix(size < 0 ? 0 : static_cast<std::size_t>(size));
    }
    return true;
}

} // namespace cofferdam
