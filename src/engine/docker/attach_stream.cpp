#include "engine/docker/attach_stream.hpp"

#include <algorithm>
#include <cstring>

namespace cofferdam {

std::size_t attach_stream::extract(std::span<char> bytes) {
    constexpr std::size_t max_error_bytes = 4096;
    std::size_t output_size = 0;
    for (std::size_t offset = 0; offset < bytes.size();) {
        if (block_left_ == 0) {
            header_[header_size_++] = static_cast<unsigned char>(bytes[offset++]);
            if (header_size_ == header_.size()) {
                header_size_ = 0;
                for (std::size_t i = 4; i < header_.size(); ++i) {
                    block_left_ = (block_left_ << 8U) | header_[i];
                }
            }
            continue;
        }
        const auto size = std::min(block_left_, bytes.size() - offset);
        if (header_[0] == 1) {
            std::memmove(&bytes[output_size], &bytes[offset], size);
            output_size += size;
        } else {
            errors_.append(&bytes[offset], std::min(size, max_error_bytes - errors_.size()));
        }
        offset += size;
        block_left_ -= size;
    }
    return output_size;
}

} // namespace cofferdam
