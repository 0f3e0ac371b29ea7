#include "connection/input_queue.hpp"

#include <algorithm>
#include <utility>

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

} // namespace cofferdam
