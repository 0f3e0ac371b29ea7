#include "connection/streams.hpp"

#include <algorithm>

namespace cofferdam {

void input_queue::preset(std::string_view whole) {
    rest_ = whole;
    accepted_ = whole.size();
    closed_ = true;
}

std::uint64_t input_queue::append(std::string bytes) {
    accepted_ += bytes.size();
    if (!bytes.empty()) {
        waiting_.push_back(std::move(bytes));
    }
    return accepted_;
}

void input_queue::abandon() {
    waiting_.clear();
    rest_ = {};
    closed_ = abandoned_ = true;
}

void input_queue::grant(std::uint64_t bytes) {
    credit_ += std::min(bytes, protocol::stream_window - credit_);
}

std::string_view input_queue::take() {
    if (rest_.empty() && !waiting_.empty()) {
        current_ = std::move(waiting_.front());
        waiting_.pop_front();
        rest_ = current_;
    }
    const auto part = rest_.substr(0, credit_);
    rest_.remove_prefix(part.size());
    credit_ -= part.size();
    sent_ += part.size();
    return part;
}

bool input_queue::take_end() {
    return closed_ && sent_ == accepted_ && !std::exchange(end_taken_, true);
}

bool output_queue::push(stream which, std::string_view bytes) {
    // Beside its credit, the guest sends what the pipes hold when the command ends: 1 MiB each, on a stock kernel.
    constexpr std::size_t most_held = 8UL << 20U;
    held_ += bytes.size();
    if (held_ > most_held) {
        return false;
    }
    if (chunks_.empty() || chunks_.back().stream != which || chunks_.back().data.size() >= protocol::max_payload) {
        chunks_.push_back({which, {}});
    }
    chunks_.back().data += bytes;
    return true;
}

std::optional<chunk> output_queue::pop() {
    if (chunks_.empty()) {
        return std::nullopt;
    }
    auto first = std::move(chunks_.front());
    chunks_.pop_front();
    held_ -= first.data.size();
    consume(first.stream, first.data.size());
    return first;
}

std::uint64_t output_queue::take_credit(stream which) {
    auto& earned = earned_[static_cast<std::size_t>(which)];
    return earned >= protocol::stream_window / 4 ? std::exchange(earned, 0) : 0;
}

} // namespace cofferdam
