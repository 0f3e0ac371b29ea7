#pragma once

#include <deque>
#include <string>

namespace cofferdam::cli {

/// Holds bytes that wait to be written. Small texts are joined, to save writes, and a large one is never copied, since
/// there may be no memory for that.
class output_queue {
public:
    void push(std::string text) {
        constexpr std::size_t small = 64UL << 10U;
        size_ += text.size();
        if (!parts_.empty() && parts_.back().size() < small && text.size() < small) {
            parts_.back() += text;
        } else {
            parts_.push_back(std::move(text));
        }
    }

    /// Returns the first bytes. The queue must not be empty.
    std::string take() {
        auto first = std::move(parts_.front());
        parts_.pop_front();
        size_ -= first.size();
        return first;
    }

    [[nodiscard]] bool empty() const { return parts_.empty(); }
    [[nodiscard]] std::size_t size() const { return size_; }

private:
    std::deque<std::string> parts_;
    std::size_t size_ = 0;
};

} // namespace cofferdam::cli
