#include "guest/jobs/output_pump.hpp"

#include "protocol/codec.hpp"

#include <algorithm>
#include <array>
#include <cerrno>

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

namespace cofferdam::guest {

output_pump::output_pump(protocol::stream which, descriptor pipe, const protocol::command& command)
    : which_(which), pipe_(std::move(pipe)), head_left_(command.head_bytes),
      ring_size_(std::max<std::size_t>(command.tail_bytes, protocol::max_payload)) {}

std::size_t output_pump::read(char* data, std::size_t size) {
    const auto got = ::read(pipe_.get(), data, size);
    if (got == 0 || (got < 0 && errno != EAGAIN)) {
        pipe_.close();
    }
    return got > 0 ? static_cast<std::size_t>(got) : 0;
}

void output_pump::send(std::string& wire, std::string_view bytes) const {
    if (!bytes.empty()) {
        const bool out = which_ == protocol::stream::out;
        protocol::append_frames(wire, out ? protocol::frame_type::out : protocol::frame_type::err, bytes);
    }
}

std::size_t output_pump::pump(std::string& wire) {
    if (head_left_ > 0) {
        std::array<char, protocol::max_payload> block;
        const auto got = read(block.data(), std::min<std::uint64_t>({block.size(), head_left_, credit_}));
        head_left_ -= got;
        credit_ -= got;
        send(wire, {block.data(), got});
        return got;
    }
    if (!ring_) {
        ring_ = std::make_unique_for_overwrite<char[]>(ring_size_);
        // Fewer and larger reads; a refusal only costs speed.
        ::fcntl(pipe_.get(), F_SETPIPE_SZ, 256 * 1024);
    }
    const auto at = ring_written_ % ring_size_;
    const auto got = read(ring_.get() + at, ring_size_ - at);
    ring_written_ += got;
    return got;
}

void output_pump::flush_tail(std::string& wire) {
    if (ring_written_ >= ring_size_) {
        if (ring_written_ > ring_size_) {
            protocol::append_message(wire, protocol::skipped{which_, ring_written_ - ring_size_});
        }
        const auto oldest = ring_written_ % ring_size_;
        send(wire, {ring_.get() + oldest, ring_size_ - oldest});
    }
    send(wire, {ring_.get(), ring_written_ % ring_size_});
    ring_written_ = 0;
}

void output_pump::drain(std::string& wire) {
    // Counted first, since a process that lives on may hold the pipe and keep writing.
    if (int waiting = 0; pipe_ && ::ioctl(pipe_.get(), FIONREAD, &waiting) == 0) {
        credit_ += static_cast<std::uint64_t>(waiting);
        for (int got = 1; waiting > 0 && got > 0; waiting -= got) {
            got = static_cast<int>(pump(wire));
        }
    }
    flush_tail(wire);
}

} // namespace cofferdam::guest
