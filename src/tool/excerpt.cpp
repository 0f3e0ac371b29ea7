#include "tool/excerpt.hpp"

#include "base/encoding.hpp"
#include "base/json_writer.hpp"
#include "tool/screen_text.hpp"

#include <algorithm>
#include <ranges>

namespace cofferdam::tools {
namespace {

constexpr std::string_view white_space = " \t\r\n";

std::string_view without_blank_lines(std::string_view text) {
    return text.substr(text.substr(0, text.find_first_not_of(white_space)).rfind('\n') + 1);
}

std::string_view without_trailing_space(std::string_view text) {
    return text.substr(0, text.find_last_not_of(white_space) + 1);
}

std::size_t json_size_of(std::string_view bytes) {
    return json_text(bytes).size() - 2;
}

bool continues_character(char byte) {
    return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80;
}

/// Returns the first `size` bytes, without a trailing partial character.
std::string_view head_of(std::string_view text, std::size_t size) {
    for (int dropped = 0; dropped < 3 && size > 0 && size < text.size() && continues_character(text[size]); ++dropped) {
        --size;
    }
    return text.substr(0, size);
}

std::string_view tail_of(std::string_view text, std::size_t size) {
    text.remove_prefix(text.size() - size);
    for (int skipped = 0; skipped < 3 && !text.empty() && continues_character(text.front()); ++skipped) {
        text.remove_prefix(1);
    }
    return text;
}

/// Returns the longest part of `text` that `cut` yields and that takes at most `budget` bytes as a JSON string.
std::string_view longest_fitting(std::string_view text, std::size_t budget,
                                 std::string_view (*cut)(std::string_view, std::size_t)) {
    const auto sizes = std::views::iota(0U, static_cast<unsigned>(std::min(text.size(), budget)) + 1);
    const auto too_long =
        std::ranges::partition_point(sizes, [&](auto size) { return json_size_of(cut(text, size)) <= budget; });
    return cut(text, *std::ranges::prev(too_long));
}

std::string omission_marker(std::uint64_t left_out) {
    return "\n[... " + std::to_string(left_out) + " bytes left out ...]\n";
}

/// The trimmed text of one stream, which can be shortened to a budget.
class stream_text {
public:
    explicit stream_text(const output& written) : truncated_(written.truncated()) {
        // The runner may have dropped bytes between the two halves of the data.
        const std::string_view all = written.data;
        const auto middle = all.size() - (truncated_ ? all.size() / 2 : 0);
        first_half_ = screen_text(all.substr(0, middle));
        second_half_ = screen_text(all.substr(middle));
        head_ = without_blank_lines(first_half_);
        tail_ = without_trailing_space(truncated_ ? second_half_ : head_);
        head_ = truncated_ ? head_ : tail_;
        total_ = written.total_bytes - all.size() + head_.size() + (truncated_ ? tail_.size() : 0);
    }
    stream_text(const stream_text&) = delete;
    stream_text& operator=(const stream_text&) = delete;

    /// Returns the size of the whole text as a JSON string, or `max_bytes` if it is larger.
    [[nodiscard]] std::size_t json_size(std::size_t max_bytes) const {
        return truncated_ || head_.size() > max_bytes ? max_bytes : std::min(json_size_of(head_), max_bytes);
    }

    [[nodiscard]] std::string shortened(std::size_t budget) const {
        std::string text{head_.substr(0, budget)};
        if (json_size(budget + 1) > budget) {
            const auto half = (budget - json_size_of(omission_marker(total_))) / 2;
            const auto head = longest_fitting(head_, half, head_of);
            const auto tail = longest_fitting(tail_, half, tail_of);
            text = std::string{head}.append(omission_marker(total_ - head.size() - tail.size())).append(tail);
        }
        return as_utf8(std::move(text));
    }

private:
    bool truncated_;
    std::string first_half_;
    std::string second_half_;
    std::string_view head_;
    std::string_view tail_;
    std::uint64_t total_ = 0;
};

} // namespace

excerpts excerpt(const output& out, const output& err, std::size_t budget) {
    const stream_text out_text{out};
    const stream_text err_text{err};
    return {out_text.shortened(budget - err_text.json_size(budget / 2)),
            err_text.shortened(budget - out_text.json_size(budget - (budget / 2)))};
}

std::string_view head_within(std::string_view text, std::size_t max_bytes, std::size_t budget) {
    return longest_fitting(head_of(text, max_bytes), budget, head_of);
}

} // namespace cofferdam::tools
