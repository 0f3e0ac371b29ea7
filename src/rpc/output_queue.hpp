#pragma once

#include "rpc/transfer.hpp"

#include <deque>
#include <memory>

namespace cofferdam::rpc {

/// Holds the messages that wait to be written. Small ones are joined, to save writes, and pass between the chunks of
/// transfers. A large one is never copied.
class output_queue {
public:
    /// What to write next. It has one of the two members.
    struct step {
        std::string bytes;
        /// Writes a large line or a chunk. Call it on any thread, before the next `take`.
        std::function<void(const byte_sink&)> write = {};
    };

    void push(message whole);
    /// The queue must not be empty.
    step take();

    [[nodiscard]] bool empty() const { return lines_.empty() && transfers_.empty(); }
    /// How many bytes wait. A transfer counts as two chunks at most, so that one large result holds no other call up.
    [[nodiscard]] std::size_t size() const {
        return line_bytes_ + (transfers_.size() * 2 * outgoing_transfer::chunk_size);
    }
    /// How many bytes wait, with the whole rest of each transfer.
    [[nodiscard]] std::size_t full_size() const { return line_bytes_ + transfer_bytes_; }

private:
    /// Returns the bytes of small messages that are at the end of the queue.
    std::string& last_small();

    std::deque<std::variant<std::string, message>> lines_;
    std::size_t line_bytes_ = 0;
    std::deque<std::shared_ptr<outgoing_transfer>> transfers_;
    std::size_t transfer_bytes_ = 0;
    std::uint64_t last_transfer_id_ = 0;
    bool is_transfers_turn_ = false;
};

} // namespace cofferdam::rpc
