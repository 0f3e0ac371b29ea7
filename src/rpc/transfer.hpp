#pragma once

// A transfer carries a message and its bulk data as raw bytes, in chunks between which other messages can pass. Each
// chunk is a line "#ID LENGTH" and that many bytes. The first line goes on with the sizes of the JSON and of each part.

#include "rpc/line_splitter.hpp"
#include "rpc/message.hpp"

#include <optional>
#include <unordered_map>

namespace cofferdam::rpc {

/// Cuts one message into chunks.
class outgoing_transfer {
public:
    static constexpr std::size_t chunk_size = 1UL << 20U;

    /// `parts` is what `to_parts` returns.
    outgoing_transfer(std::uint64_t id, std::vector<std::string> parts);

    [[nodiscard]] std::size_t bytes_left() const { return bytes_left_; }
    /// Returns the next chunk's line and bytes, which are valid until the next call.
    std::vector<std::string_view> next_chunk();

private:
    std::uint64_t id_;
    std::vector<std::string> parts_;
    std::size_t bytes_left_ = 0;
    std::size_t part_ = 0;
    std::size_t offset_ = 0;
    std::string header_;
};

/// Splits a stream that has both lines and transfers. A transfer is returned once it is complete.
class transfer_splitter final : public splitter {
public:
    /// `max_bytes` limits each transfer, and all the incomplete ones together.
    transfer_splitter(std::size_t max_line, std::size_t max_bytes)
        : lines_(max_line), max_line_(max_line), max_bytes_(max_bytes) {}

    std::vector<input_line> feed(std::string_view bytes) override;
    /// How many bytes have arrived of the incomplete messages.
    [[nodiscard]] std::size_t size() const { return lines_.size() + incomplete_bytes_; }

private:
    struct incoming {
        input_line message;
        std::vector<std::uint64_t> sizes; ///< The JSON's comes first.
        std::uint64_t total = 0;
        std::uint64_t received = 0;
        std::size_t part = 0;
        std::uint64_t received_of_part = 0;
    };

    /// Returns why the chunk cannot be used, or an empty string. `numbers` are those of its line.
    std::string begin_chunk(const std::vector<std::uint64_t>& numbers);
    void receive(incoming& transfer, std::string_view bytes);
    static void store(incoming& transfer, std::string_view bytes);

    line_splitter lines_;
    std::size_t max_line_;
    std::size_t max_bytes_;
    std::unordered_map<std::uint64_t, incoming> incomplete_;
    std::uint64_t incomplete_bytes_ = 0;
    std::optional<std::uint64_t> current_id_; ///< Empty if the current chunk is dropped.
    std::uint64_t chunk_left_ = 0;
};

} // namespace cofferdam::rpc
