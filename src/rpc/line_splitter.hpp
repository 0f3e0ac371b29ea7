#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace cofferdam::cli {

struct input_line {
    std::uint64_t number = 0;
    std::string text;
    std::string error; ///< If set, the line was too long, and there is no text.
};

/// Turns a stream of bytes into lines, holding one at most.
class line_splitter {
public:
    explicit line_splitter(std::size_t max_line) : max_line_(max_line) {}

    /// The lines that `bytes` complete, but for blank ones. No bytes means the end of the input.
    std::vector<input_line> feed(std::string_view bytes);

private:
    void end_line(std::vector<input_line>& lines);

    std::size_t max_line_;
    std::uint64_t number_ = 0;
    std::string partial_;
    bool too_long_ = false;
};

} // namespace cofferdam::cli
