#pragma once

#include <cofferdam/result.hpp>

namespace cofferdam {

/// Keeps the first and the last half of `limit` bytes of a stream. Its memory follows what it holds.
class output_buffer {
public:
    explicit output_buffer(std::size_t limit) : head_limit_(limit - (limit / 2)), tail_limit_(limit / 2) {}

    [[nodiscard]] std::size_t head_limit() const { return head_limit_; }
    [[nodiscard]] std::size_t tail_limit() const { return tail_limit_; }
    [[nodiscard]] bool overflowed() const { return total_ > head_limit_ + tail_limit_; }

    void append(std::string_view bytes);
    /// Counts bytes that were dropped on the way. What came before them is then no longer the tail.
    void skip(std::uint64_t count);

    output take();

private:
    std::size_t head_limit_;
    std::size_t tail_limit_;
    std::uint64_t total_ = 0;
    std::string kept_;       ///< The head and then the tail, which is a ring once it is full.
    std::size_t oldest_ = 0; ///< Where in the tail the ring begins.
};

} // namespace cofferdam
