#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>

namespace cofferdam {

/// Separates Docker's attach stream into stdout and stderr.
///
/// The stream is a series of blocks. Each has a header of a stream number, three zeros and a big-endian length.
class attach_stream {
public:
    /// Moves the stdout bytes among `bytes` to its front, and returns their number.
    std::size_t extract(std::span<char> bytes);

    /// Returns the beginning of stderr.
    [[nodiscard]] const std::string& errors() const { return errors_; }

private:
    std::array<unsigned char, 8> header_{};
    std::size_t header_size_ = 0;
    std::size_t block_left_ = 0;
    std::string errors_;
};

} // namespace cofferdam
