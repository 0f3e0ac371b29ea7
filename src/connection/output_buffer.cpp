#include "connection/output_buffer.hpp"

#include <algorithm>

namespace cofferdam {
namespace {

/// Moves as much of `bytes` to `store` as `limit` allows.
void fill(std::string& store, std::size_t limit, std::string_view& bytes) {
    const auto part = bytes.substr(0, limit - store.size());
    store += part;
    bytes.remove_prefix(part.size());
}

} // namespace

void output_buffer::append(std::string_view bytes) {
    total_ += bytes.size();
    fill(head_, head_limit_, bytes);
    fill(tail_, tail_limit_, bytes);
    bytes.remove_prefix(bytes.size() - std::min(bytes.size(), tail_limit_));
    while (!bytes.empty()) {
        const auto size = bytes.copy(&tail_[oldest_], tail_limit_ - oldest_);
        bytes.remove_prefix(size);
        oldest_ = (oldest_ + size) % tail_limit_;
    }
}

void output_buffer::skip(std::uint64_t count) {
    // The count is the guest's claim, and must not wrap the total.
    total_ += std::min(count, (UINT64_MAX / 2) - std::min(total_, UINT64_MAX / 2));
    tail_.clear();
    oldest_ = 0;
}

output output_buffer::take() {
    output whole{std::move(head_), total_};
    whole.data.append(tail_, oldest_).append(tail_, 0, oldest_);
    return whole;
}

} // namespace cofferdam
