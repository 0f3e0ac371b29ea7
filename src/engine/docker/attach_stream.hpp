#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>

namespace cofferdam {

/// Takes Docker's attach stream apart. It is a series of blocks: a stream number, three zeros, a big-endian length.
class attach_stream {
public:
    /// Moves the stdout bytes among `bytes` to its front, and tells how many they are.
    std::size_t extract(std::span<char> bytes);

    /// The beginning of stderr.
    [[nodiscard]] const std::string& errors() const { return errors_; }

private:
    std::array<unsigned char, 8> header_{};
    std::size_t header_size_ = 0;
    std::size_t block_left_ = 0;
    std::string errors_;
};

} // namespace cofferdam
