#include "connection/output_sink.hpp"

#include <algorithm>
#include <utility>

namespace cofferdam {
namespace {

constexpr std::size_t wide_window = 2UL << 20U;
constexpr std::size_t max_chunk = 960UL << 10U;

} // namespace

std::uint64_t output_sink::take_credit(stream source) {
    auto& earned = earned_[static_cast<std::size_t>(source)];
    return earned >= protocol::stream_window / 4 ? std::exchange(earned, 0) : 0;
}

bool buffered_sink::write(stream source, std::string_view bytes) {
    earn_credit(source, bytes.size());
    return true;
}

bool stream_sink::write(stream source, std::string_view bytes) {
    if (discarding_) {
        earn_credit(source, bytes.size());
        return true;
    }
    // Beyond its credit, the guest sends what the pipes hold when the job ends: up to 1 MiB each, on a stock kernel.
    constexpr std::size_t max_held_bytes = 8UL << 20U;
    held_bytes_ += bytes.size();
    if (held_bytes_ > max_held_bytes) {
        return false;
    }
    if (chunks_.empty() || chunks_.back().stream != source || chunks_.back().data.size() + bytes.size() > max_chunk) {
        chunks_.push_back({source, {}});
        chunks_.back().data.reserve(window_ == wide_window && bytes.size() > protocol::max_payload / 2 ? max_chunk : 0);
    }
    chunks_.back().data += bytes;
    return true;
}

void stream_sink::write_refusal(std::string_view reason) {
    held_bytes_ += reason.size();
    chunks_.push_back({stream::err, std::string{reason}});
}

bool stream_sink::holds_job_up() const {
    // Up to a quarter of the first window has been read, and not yet given back as credit.
    return held_bytes_ >= window_ - (protocol::stream_window / 4);
}

bool stream_sink::is_filling_chunk() const {
    return window_ == wide_window && chunks_.size() == 1 && held_bytes_ >= protocol::max_payload / 2;
}

void stream_sink::discard() {
    discarding_ = true;
    while (pop()) {
    }
}

std::optional<chunk> stream_sink::pop() {
    if (chunks_.empty()) {
        return std::nullopt;
    }
    auto oldest = std::move(chunks_.front());
    chunks_.pop_front();
    held_bytes_ -= oldest.data.size();
    earn_credit(oldest.stream, oldest.data.size());
    // A reader that has taken this much gets it in fewer and larger chunks from now on.
    bytes_read_ += oldest.data.size();
    if (bytes_read_ >= 2 * wide_window && window_ != wide_window) {
        earn_credit(stream::out, wide_window - window_);
        earn_credit(stream::err, wide_window - window_);
        window_ = wide_window;
    }
    return oldest;
}

bool log_sink::write(stream source, std::string_view bytes) {
    auto& [total, recent] = logs_[static_cast<std::size_t>(source)];
    total += bytes.size();
    recent += bytes;
    // Trimming moves all that is kept, so it is done only once twice the limit has built up.
    if (recent.size() / 2 > limit_) {
        recent.erase(0, recent.size() - limit_);
    }
    earn_credit(source, bytes.size());
    return true;
}

output_slice log_sink::read(stream source, std::uint64_t offset, std::size_t max_bytes) const {
    const auto& [total, recent] = logs_[static_cast<std::size_t>(source)];
    const auto first = std::clamp<std::uint64_t>(offset, total - std::min(recent.size(), limit_), total);
    return {first, recent.substr(recent.size() - (total - first), max_bytes)};
}

} // namespace cofferdam
