#pragma once

#include <string>
#include <string_view>

namespace cofferdam::cli {

/// Escapes the control characters of one output stream, so that a command cannot give orders to the user's terminal.
/// Line ends and tabs stay.
class terminal_filter {
public:
    /// Returns the text for the next bytes of the stream. Pass no bytes at its end.
    std::string feed(std::string_view bytes);

private:
    std::string unfinished_; ///< The start of a character whose other bytes are still to come.
};

} // namespace cofferdam::cli
