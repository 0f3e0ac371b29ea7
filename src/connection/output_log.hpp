#pragma once

#include <cofferdam/process.hpp>

#include <algorithm>

namespace cofferdam {

/// The last `limit` bytes of a stream, by their offsets in it.
class output_log {
public:
    explicit output_log(std::size_t limit) : limit_(limit) {}

    [[nodiscard]] std::uint64_t total() const { return total_; }

    void append(std::string_view bytes) {
        total_ += bytes.size();
        kept_ += bytes;
        // Not at every append, each of which would then move all the rest.
        if (kept_.size() / 2 > limit_) {
            kept_.erase(0, kept_.size() - limit_);
        }
    }

    [[nodiscard]] output_slice read(std::uint64_t offset, std::size_t most) const {
        const auto first = std::clamp<std::uint64_t>(offset, total_ - std::min(kept_.size(), limit_), total_);
        return {first, kept_.substr(kept_.size() - (total_ - first), most)};
    }

private:
    std::size_t limit_;
    std::uint64_t total_ = 0;
    std::string kept_;
};

} // namespace cofferdam
