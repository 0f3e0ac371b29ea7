#include "protocol/frame.hpp"

#include <array>
#include <cstring>

namespace cofferdam::protocol {

void write_header(char* to, frame_type type, std::size_t size) {
    for (unsigned shift = 0; shift < 32; shift += 8) {
        *to++ = static_cast<char>(size >> shift);
    }
    *to = static_cast<char>(type);
}

void append_frames(std::string& buffer, frame_type type, std::string_view payload) {
    do {
        const auto part = payload.substr(0, max_payload);
        std::array<char, header_size> header{};
        write_header(header.data(), type, part.size());
        buffer.append(header.data(), header.size()).append(part);
        payload.remove_prefix(part.size());
    } while (!payload.empty());
}

std::span<char> frame_decoder::prepare() {
    if (begin_ != 0) {
        std::memmove(buffer_.get(), buffer_.get() + begin_, end_ - begin_);
        end_ -= begin_;
        begin_ = 0;
    }
    return {buffer_.get() + end_, capacity - end_};
}

void frame_decoder::erase_consumed() {
    std::memset(buffer_.get(), 0, begin_);
    std::memset(buffer_.get() + end_, 0, used_ - end_);
    used_ = end_;
}

std::optional<frame> frame_decoder::next() {
    const auto bytes = pending();
    if (corrupt_ || bytes.size() < header_size) {
        return std::nullopt;
    }
    std::size_t length = 0;
    for (std::size_t i = 0; i < 4; ++i) {
        length |= std::size_t{static_cast<unsigned char>(bytes[i])} << (8 * i);
    }
    const auto type = static_cast<frame_type>(bytes[4]);
    corrupt_ = length > max_payload || type < frame_type::setup || type > frame_type::reset_done;
    if (corrupt_ || bytes.size() < header_size + length) {
        return std::nullopt;
    }
    begin_ += header_size + length;
    return frame{type, bytes.substr(header_size, length)};
}

} // namespace cofferdam::protocol
