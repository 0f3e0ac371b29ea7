#include "rpc/line_splitter.hpp"

#include "base/encoding.hpp"

#include <utility>

namespace cofferdam::rpc {

std::vector<input_line> line_splitter::feed(std::string_view bytes) {
    std::vector<input_line> lines;
    if (bytes.empty()) {
        end_line(lines);
    }
    while (!bytes.empty()) {
        const auto part = bytes.substr(0, bytes.find('\n'));
        too_long_ = too_long_ || part.size() > max_line_ - partial_.size();
        if (too_long_) {
            std::string{}.swap(partial_);
        } else {
            partial_ += part;
        }
        if (part.size() == bytes.size()) {
            break;
        }
        end_line(lines);
        bytes.remove_prefix(part.size() + 1);
    }
    return lines;
}

void line_splitter::end_line(std::vector<input_line>& lines) {
    auto text = std::exchange(partial_, {});
    ++number_;
    if (std::exchange(too_long_, false)) {
        lines.push_back({number_, {}, "the line is over the limit of " + std::to_string(max_line_) + " bytes"});
    } else if (without_byte_order_mark(text).find_first_not_of(" \t\r") != std::string_view::npos) {
        lines.push_back({number_, std::move(text), {}});
    }
}

} // namespace cofferdam::rpc
