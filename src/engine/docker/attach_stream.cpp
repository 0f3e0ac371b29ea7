#include "engine/docker/attach_stream.hpp"

#include <algorithm>
#include <cstring>

namespace cofferdam {

std::size_t attach_stream::extract(std::span<char> bytes) {
    constexpr std::size_t most_errors = 4096;
    std::size_t kept = 0;
    for (std::size_t at = 0; at < bytes.size();) {
        if (block_left_ == 0) {
            header_[header_size_++] = static_cast<unsigned char>(bytes[at++]);
            if (header_size_ == header_.size()) {
                header_size_ = 0;
                for (std::size_t i = 4; i < header_.size(); ++i) {
                    block_left_ = (block_left_ << 8U) | header_[i];
                }
            }
            continue;
        }
        const auto size = std::min(block_left_, bytes.size() - at);
        if (header_[0] == 1) {
            std::memmove(&bytes[kept], &bytes[at], size);
            kept += size;
        } else {
            errors_.append(&bytes[at], std::min(size, most_errors - errors_.size()));
        }
        at += size;
        block_left_ -= size;
    }
    return kept;
}

} // namespace cofferdam
