#include "rpc/output_queue.hpp"

#include <algorithm>

namespace cofferdam::rpc {
namespace {

/// The largest message that is encoded on the event loop.
constexpr std::size_t small_message = 32UL << 10U;

} // namespace

std::string& output_queue::last_small() {
    const auto* last = lines_.empty() ? nullptr : std::get_if<std::string>(&lines_.back());
    if (last == nullptr || last->size() > small_message) {
        lines_.emplace_back(std::string{});
    }
    return std::get<std::string>(lines_.back());
}

void output_queue::push(message whole) {
    const auto size = whole.size();
    if (whole.in_parts && (!whole.data.empty() || size > small_message)) {
        outgoing_transfer transfer{++last_transfer_id_, to_parts(std::move(whole))};
        if (transfer.bytes_left() > outgoing_transfer::chunk_size) {
            transfers_.push_back(std::make_shared<outgoing_transfer>(std::move(transfer)));
            transfer_bytes_ += transfers_.back()->bytes_left();
            return;
        }
        auto& bytes = last_small();
        for (const auto piece : transfer.next_chunk()) {
            bytes += piece;
            line_bytes_ += piece.size();
        }
    } else if (size > small_message) {
        lines_.emplace_back(std::move(whole));
        line_bytes_ += size;
    } else {
        const auto line = to_json(whole) + '\n';
        last_small() += line;
        line_bytes_ += line.size();
    }
}

output_queue::step output_queue::take() {
    is_transfers_turn_ = !transfers_.empty() && (lines_.empty() || !is_transfers_turn_);
    if (is_transfers_turn_) {
        auto transfer = std::move(transfers_.front());
        transfers_.pop_front();
        transfer_bytes_ -= std::min(transfer->bytes_left(), outgoing_transfer::chunk_size);
        auto pieces = transfer->next_chunk();
        if (transfer->bytes_left() > 0) {
            transfers_.push_back(transfer);
        }
        return {{}, [transfer = std::move(transfer), pieces = std::move(pieces)](const byte_sink& write) {
                    std::ranges::for_each(pieces, write);
                }};
    }
    auto first = std::move(lines_.front());
    lines_.pop_front();
    if (auto* bytes = std::get_if<std::string>(&first)) {
        line_bytes_ -= bytes->size();
        return {std::move(*bytes)};
    }
    line_bytes_ -= std::get<message>(first).size();
    return {{}, [whole = std::get<message>(std::move(first))](const byte_sink& write) {
                write_json(whole, write);
                write("\n");
            }};
}

} // namespace cofferdam::rpc
