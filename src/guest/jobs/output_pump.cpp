#include "guest/jobs/output_pump.hpp"

#include "protocol/codec.hpp"

#include <algorithm>
#include <array>
#include <cerrno>

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

namespace cofferdam::guest {

output_pump::output_pump(protocol::stream stream, descriptor pipe, const protocol::command& command)
    : stream_(stream), pipe_(std::move(pipe)), head_bytes_left_(command.head_bytes), may_pause_(command.batches_output),
      ring_size_(std::max<std::size_t>(command.tail_bytes, protocol::max_payload)) {}

std::size_t output_pump::read(char* data, std::size_t size) {
    const auto bytes_read = ::read(pipe_.get(), data, size);
    if (bytes_read == 0 || (bytes_read < 0 && errno != EAGAIN)) {
        pipe_.close();
    }
    return bytes_read > 0 ? static_cast<std::size_t>(bytes_read) : 0;
}

void output_pump::send(std::string& outgoing, std::string_view bytes) const {
    if (!bytes.empty()) {
        const bool is_stdout = stream_ == protocol::stream::out;
        protocol::append_frames(outgoing, is_stdout ? protocol::frame_type::out : protocol::frame_type::err, bytes);
    }
}

void output_pump::widen_pipe() {
    if (!std::exchange(is_wide_, true)) {
        ::fcntl(pipe_.get(), F_SETPIPE_SZ, protocol::stream_window);
    }
}

void output_pump::pump(std::string& outgoing) {
    auto size = pump_once(outgoing);
    // A command that writes whole buffers must never wait for a pause. After one, a read has many small writes.
    constexpr std::uint64_t reads_before_pausing = 32;
    const std::size_t small = small_reads_ > reads_before_pausing ? protocol::max_payload / 2 : 1024;
    small_reads_ = size < small ? small_reads_ + 1 : 0;
    if (may_pause_ && small_reads_ > reads_before_pausing && pipe_) {
        widen_pipe();
        paused_until_ = clock::now() + std::chrono::milliseconds{1};
    }
    while (size == protocol::max_payload && head_bytes_left_ > 0 && poll_fd(outgoing) >= 0) {
        widen_pipe();
        size = pump_once(outgoing);
    }
}

std::size_t output_pump::pump_once(std::string& outgoing) {
    if (head_bytes_left_ > 0) {
        std::array<char, protocol::max_payload> buffer;
        const auto bytes_read =
            read(buffer.data(), std::min<std::uint64_t>({buffer.size(), head_bytes_left_, credit_}));
        head_bytes_left_ -= bytes_read;
        credit_ -= bytes_read;
        send(outgoing, {buffer.data(), bytes_read});
        return bytes_read;
    }
    if (!ring_) {
        ring_ = std::make_unique_for_overwrite<char[]>(ring_size_);
        widen_pipe();
    }
    const auto position = ring_written_ % ring_size_;
    const auto bytes_read = read(ring_.get() + position, ring_size_ - position);
    ring_written_ += bytes_read;
    return bytes_read;
}

void output_pump::flush_tail(std::string& outgoing) {
    if (ring_written_ >= ring_size_) {
        if (ring_written_ > ring_size_) {
            protocol::append_message(outgoing, protocol::skipped{stream_, ring_written_ - ring_size_});
        }
        const auto oldest = ring_written_ % ring_size_;
        send(outgoing, {ring_.get() + oldest, ring_size_ - oldest});
    }
    send(outgoing, {ring_.get(), ring_written_ % ring_size_});
    ring_written_ = 0;
}

void output_pump::drain(std::string& outgoing) {
    // The bytes are counted first, because a surviving process may hold the pipe and keep writing.
    if (int unread = 0; pipe_ && ::ioctl(pipe_.get(), FIONREAD, &unread) == 0) {
        credit_ += static_cast<std::uint64_t>(unread);
        for (int bytes_read = 1; unread > 0 && bytes_read > 0; unread -= bytes_read) {
            bytes_read = static_cast<int>(pump_once(outgoing));
        }
    }
    flush_tail(outgoing);
}

} // namespace cofferdam::guest
