#pragma once

#include <string>
#include <string_view>

namespace cofferdam::tools {

/// Returns the text that output for a terminal leaves to read: without escape sequences, such as those for colours, and
/// with only the last version of a line that was redrawn. CRLF line ends stay.
std::string screen_text(std::string_view bytes);

} // namespace cofferdam::tools
