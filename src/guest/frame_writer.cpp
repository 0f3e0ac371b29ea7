#include "guest/frame_writer.hpp"

#include <cerrno>

#include <unistd.h>

namespace cofferdam::guest {

bool frame_writer::flush() {
    if (!needs_flush()) {
        return true;
    }
    stop_deferring();
    if (cipher_) {
        cipher_->apply(std::span{buffer_}.subspan(std::exchange(encrypted_bytes_, buffer_.size())));
    }
    const auto written = ::write(STDOUT_FILENO, buffer_.data(), buffer_.size());
    if (written < 0) {
        return errno == EAGAIN;
    }
    buffer_.erase(0, static_cast<std::size_t>(written));
    encrypted_bytes_ = buffer_.size();
    if (next_socket_ && buffer_.empty()) {
        const auto socket = std::move(next_socket_);
        return ::dup2(socket.get(), STDIN_FILENO) >= 0 && ::dup2(socket.get(), STDOUT_FILENO) >= 0;
    }
    return true;
}

} // namespace cofferdam::guest
