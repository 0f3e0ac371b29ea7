#pragma once

#include "guest/posix.hpp"
#include "guest/stream_cipher.hpp"
#include "protocol/codec.hpp"

namespace cofferdam::guest {

/// Buffers the frames for the host, and writes them to stdout without blocking.
class frame_writer {
public:
    /// The bytes that have not been written yet. Callers append whole frames to it.
    std::string& buffer() { return buffer_; }
    [[nodiscard]] bool empty() const { return buffer_.empty(); }
    /// Whether there is more to write than the deferred frames.
    [[nodiscard]] bool needs_flush() const { return buffer_.size() > deferred_bytes_; }

    /// Frees the buffer, which must be empty, and erases the bytes that a short string holds in place.
    void release_buffer() {
        std::string{}.swap(buffer_);
        buffer_.assign(buffer_.capacity(), '\0');
        buffer_.clear();
    }

    /// Calls `append`, and attributes whatever it appends to the job `id`, with a `select` frame if one is needed.
    template <class Append>
    void append_for_job(std::uint64_t id, Append append) {
        const auto size_before = buffer_.size();
        if (id != selected_job_) {
            protocol::append_message(buffer_, protocol::select{id});
        }
        const auto size_with_select = buffer_.size();
        append();
        if (buffer_.size() == size_with_select) {
            buffer_.resize(size_before);
        } else {
            selected_job_ = id;
        }
    }

    /// Holds back the buffered frames until another is appended or `stop_deferring` is called. That saves a write, and
    /// each write wakes every process between the guest and the host.
    void defer() { deferred_bytes_ = buffer_.size(); }
    void stop_deferring() { deferred_bytes_ = 0; }

    /// Encrypts everything that has not been written yet, and everything after it.
    void encrypt_with(std::string_view key) { cipher_.emplace(key); }
    /// Makes `socket` the guest's stdin and stdout as soon as the buffer has been written.
    void switch_after_flush(descriptor socket) { next_socket_ = std::move(socket); }

    /// Writes as much as stdout takes, in at most one write. Returns false if the host can no longer be reached.
    bool flush();

private:
    std::string buffer_;
    std::size_t deferred_bytes_ = 0;
    std::uint64_t selected_job_ = 0;
    std::optional<stream_cipher> cipher_;
    std::size_t encrypted_bytes_ = 0; ///< How much of the start of the buffer is already encrypted.
    descriptor next_socket_;
};

} // namespace cofferdam::guest
