#pragma once

#include <string>
#include <string_view>

namespace cofferdam::guest::files {

/// Gives an edit's two texts CRLF line ends if the place that it names in `content` has those. A language model writes
/// line feeds whatever the file has.
void adopt_line_ends(std::string_view content, std::string& old_text, std::string& new_text);

} // namespace cofferdam::guest::files
