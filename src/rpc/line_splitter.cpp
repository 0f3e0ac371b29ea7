#include "rpc/line_splitter.hpp"

#include "base/encoding.hpp"
#include "base/large_buffer.hpp"

#include <algorithm>
#include <utility>

namespace cofferdam::rpc {

std::vector<input_line> line_splitter::feed(std::string_view bytes) {
    std::vector<input_line> lines;
    if (bytes.empty()) {
        end_line(lines);
    }
    while (!bytes.empty()) {
        const auto part = bytes.substr(0, bytes.find('\n'));
        if (error_.empty()) {
            append(part);
        }
        if (part.size() == bytes.size()) {
            break;
        }
        end_line(lines);
        bytes.remove_prefix(part.size() + 1);
    }
    return lines;
}

void line_splitter::append(std::string_view part) {
    if (part.size() > max_line_ - partial_.size()) {
        std::string{}.swap(partial_);
        error_ = "the line is over the limit of " + std::to_string(max_line_) + " bytes";
        return;
    }
    try {
        if (const auto needed = partial_.size() + part.size(); needed > partial_.capacity() && !partial_.empty()) {
            std::string larger;
            reserve_large(larger, std::min(2 * needed, max_line_));
            partial_ = std::move(larger += partial_);
        }
        partial_ += part;
    } catch (const std::bad_alloc&) {
        // The start may have the line's id.
        partial_.substr(0, 1024).swap(partial_);
        error_ = no_memory_for_line;
    }
}

void line_splitter::end_line(std::vector<input_line>& lines) {
    auto text = std::exchange(partial_, {});
    ++number_;
    if (!error_.empty()) {
        lines.push_back({number_, std::move(text), std::exchange(error_, {})});
    } else if (without_byte_order_mark(text).find_first_not_of(" \t\r") != std::string_view::npos) {
        lines.push_back({number_, std::move(text), {}});
    }
}

} // namespace cofferdam::rpc
