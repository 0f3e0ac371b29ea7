#include "connection/output_buffer.hpp"

#include "base/large_buffer.hpp"

#include <algorithm>

namespace cofferdam {

void output_buffer::append(std::string_view bytes) {
    total_ += bytes.size();
    const auto limit = head_limit_ + tail_limit_;
    const auto fits = bytes.substr(0, limit - kept_.size());
    // Growing copies what is there on the event loop, and room that is not used takes no memory.
    if (const auto needed = kept_.size() + fits.size(); needed > kept_.capacity() && needed > 256UL << 10U) {
        reserve_large(kept_, std::min(limit, 4 * needed));
    }
    kept_ += fits;
    bytes.remove_prefix(fits.size());
    bytes.remove_prefix(bytes.size() - std::min(bytes.size(), tail_limit_));
    while (!bytes.empty()) {
        const auto size = bytes.copy(&kept_[head_limit_ + oldest_], tail_limit_ - oldest_);
        bytes.remove_prefix(size);
        oldest_ = (oldest_ + size) % tail_limit_;
    }
}

void output_buffer::skip(std::uint64_t count) {
    // The count is the guest's claim, and must not wrap the total.
    total_ += std::min(count, (UINT64_MAX / 2) - std::min(total_, UINT64_MAX / 2));
    kept_.resize(std::min(kept_.size(), head_limit_));
    oldest_ = 0;
}

output output_buffer::take() {
    if (oldest_ != 0) {
        const auto newest = kept_.substr(head_limit_, oldest_);
        kept_.erase(head_limit_, oldest_).append(newest);
    }
    return {std::move(kept_), total_};
}

} // namespace cofferdam
