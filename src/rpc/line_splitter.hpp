#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace cofferdam::rpc {

/// One line of input, without its newline.
struct input_line {
    std::uint64_t number = 0;
    std::string text;
    std::string error;                   ///< Set if the line was too long, in which case `text` is at most its start.
    std::vector<std::string> parts = {}; ///< The raw bytes that came with it. See transfer.hpp.
};

inline constexpr std::string_view no_memory_for_line = "there is not enough memory to read the line";

/// Splits a stream of bytes into messages.
class splitter {
public:
    virtual ~splitter() = default;

    /// Returns the messages that `bytes` completes. Pass no bytes at the end of the input.
    virtual std::vector<input_line> feed(std::string_view bytes) = 0;
};

/// Takes each line that is not blank as a message, and buffers at most one line.
class line_splitter final : public splitter {
public:
    explicit line_splitter(std::size_t max_line) : max_line_(max_line) {}

    std::vector<input_line> feed(std::string_view bytes) override;
    /// How many bytes it holds of an incomplete line.
    [[nodiscard]] std::size_t size() const { return partial_.size(); }

private:
    void append(std::string_view part);
    void end_line(std::vector<input_line>& lines);

    std::size_t max_line_;
    std::uint64_t number_ = 0;
    std::string partial_;
    std::string error_; ///< Why the rest of the line is dropped.
};

} // namespace cofferdam::rpc
