#include "rpc/transfer.hpp"

#include "base/large_buffer.hpp"

#include <algorithm>
#include <charconv>
#include <numeric>
#include <utility>

namespace cofferdam::rpc {
namespace {

constexpr std::size_t max_incomplete_transfers = 64;
constexpr std::size_t max_parts = 100'000;

/// Returns the numbers of a chunk's line, or none if it is another kind of line.
std::vector<std::uint64_t> numbers_of_chunk(std::string_view line) {
    std::vector<std::uint64_t> numbers;
    const auto* end = line.data() + line.size();
    for (const auto* at = line.data(); at != end;) {
        // No sum of these overflows.
        std::uint64_t number = 0;
        const auto [next, error] = std::from_chars(at + 1, end, number);
        if (*at != (numbers.empty() ? '#' : ' ') || error != std::errc{} || number >> 46U != 0 ||
            numbers.size() == max_parts + 3) {
            return {};
        }
        numbers.push_back(number);
        at = next;
    }
    return numbers;
}

} // namespace

outgoing_transfer::outgoing_transfer(std::uint64_t id, std::vector<std::string> parts)
    : id_(id), parts_(std::move(parts)) {
    for (const auto& part : parts_) {
        bytes_left_ += part.size();
    }
}

std::vector<std::string_view> outgoing_transfer::next_chunk() {
    auto length = std::min(bytes_left_, chunk_size);
    bytes_left_ -= length;
    const bool is_first = header_.empty();
    header_ = '#' + std::to_string(id_) + ' ' + std::to_string(length);
    for (std::size_t i = 0; is_first && i < parts_.size(); ++i) {
        header_.append(" ").append(std::to_string(parts_[i].size()));
    }
    header_ += '\n';
    std::vector<std::string_view> pieces{header_};
    while (length > 0) {
        const auto size = pieces.emplace_back(std::string_view{parts_[part_]}.substr(offset_, length)).size();
        length -= size;
        offset_ += size;
        if (offset_ == parts_[part_].size()) {
            ++part_;
            offset_ = 0;
        }
    }
    return pieces;
}

std::vector<input_line> transfer_splitter::feed(std::string_view bytes) {
    if (bytes.empty()) {
        return lines_.feed(bytes);
    }
    std::vector<input_line> messages;
    while (!bytes.empty()) {
        const auto piece =
            bytes.substr(0, chunk_left_ > 0 ? chunk_left_ : std::min(bytes.find('\n'), bytes.size()) + 1);
        bytes.remove_prefix(piece.size());
        if (chunk_left_ == 0) {
            for (auto& line : lines_.feed(piece)) {
                if (const auto numbers = numbers_of_chunk(line.text); numbers.size() < 2 || !line.error.empty()) {
                    messages.push_back(std::move(line));
                } else if (auto problem = begin_chunk(numbers); !problem.empty()) {
                    messages.push_back({line.number, {}, std::move(problem)});
                }
            }
            continue;
        }
        chunk_left_ -= piece.size();
        if (current_id_) {
            auto& transfer = incomplete_.at(*current_id_);
            receive(transfer, piece);
            if (transfer.received == transfer.total) {
                incomplete_bytes_ -= transfer.total;
                messages.push_back(std::move(transfer.message));
                incomplete_.erase(*current_id_);
            }
        }
    }
    return messages;
}

std::string transfer_splitter::begin_chunk(const std::vector<std::uint64_t>& numbers) {
    const auto id = numbers[0];
    chunk_left_ = numbers[1];
    current_id_.reset();
    const auto name = "the transfer " + std::to_string(id);
    if (numbers.size() > 2) {
        if (numbers[2] == 0 || incomplete_.contains(id)) {
            return name + " has no JSON, or has already begun";
        }
        if (incomplete_.size() == max_incomplete_transfers) {
            return std::to_string(max_incomplete_transfers) + " transfers are incomplete";
        }
        auto& added = incomplete_[id];
        added.sizes.assign(numbers.begin() + 2, numbers.end());
        added.total = std::reduce(added.sizes.begin(), added.sizes.end());
        added.message.parts.resize(added.sizes.size() - 1);
        if (added.sizes[0] > max_line_ || added.total > max_bytes_) {
            const auto limit = added.sizes[0] > max_line_ ? max_line_ : max_bytes_;
            added.message.error = "the message is over the limit of " + std::to_string(limit) + " bytes";
        }
    }
    const auto found = incomplete_.find(id);
    if (found == incomplete_.end() || chunk_left_ > found->second.total - found->second.received) {
        return "the chunk is not a part of " + name;
    }
    current_id_ = id;
    return {};
}

void transfer_splitter::receive(incoming& transfer, std::string_view bytes) {
    auto& message = transfer.message;
    transfer.received += bytes.size();
    incomplete_bytes_ += bytes.size();
    if (incomplete_bytes_ > max_bytes_ && message.error.empty()) {
        message.error = "the incomplete transfers are over the limit of " + std::to_string(max_bytes_) + " bytes";
    }
    while (!bytes.empty()) {
        const auto piece = bytes.substr(0, transfer.sizes[transfer.part] - transfer.received_of_part);
        bytes.remove_prefix(piece.size());
        try {
            store(transfer, piece);
        } catch (const std::bad_alloc&) {
            message.error = no_memory_for_line;
        }
        transfer.received_of_part += piece.size();
        if (transfer.received_of_part == transfer.sizes[transfer.part]) {
            ++transfer.part;
            transfer.received_of_part = 0;
        }
    }
}

void transfer_splitter::store(incoming& transfer, std::string_view bytes) {
    auto& message = transfer.message;
    if (!message.error.empty()) {
        message.parts.clear();
        // The start of the JSON may have the message's id.
        if (transfer.part == 0 && message.text.size() < 1024) {
            message.text += bytes.substr(0, 1024);
        }
        return;
    }
    auto& part = transfer.part == 0 ? message.text : message.parts[transfer.part - 1];
    if (part.empty()) {
        reserve_large(part, transfer.sizes[transfer.part]);
    }
    part += bytes;
}

} // namespace cofferdam::rpc
