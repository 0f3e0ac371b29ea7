#include "guest/files/line_ends.hpp"

namespace cofferdam::guest::files {
namespace {

std::string with_crlf(std::string_view text) {
    std::string converted;
    for (const char c : text) {
        if (c == '\n' && !converted.ends_with('\r')) {
            converted += '\r';
        }
        converted += c;
    }
    return converted;
}

} // namespace

void adopt_line_ends(std::string_view content, std::string& old_text, std::string& new_text) {
    constexpr auto npos = std::string_view::npos;
    auto old_crlf = with_crlf(old_text);
    auto new_crlf = with_crlf(new_text);
    const auto match = content.find(old_crlf);
    // In a file with both kinds, the text may be there as it was given.
    const bool matches_as_given = old_crlf != old_text && !old_text.starts_with('\n') && content.find(old_text) != npos;
    const bool changes_only_line_ends = old_crlf == new_crlf;
    if (match == npos || matches_as_given || changes_only_line_ends) {
        return;
    }
    auto line_end = content.find('\n', match);
    line_end = line_end != npos ? line_end : content.rfind('\n');
    if (line_end != npos && content.substr(0, line_end).ends_with('\r')) {
        old_text = std::move(old_crlf);
        new_text = std::move(new_crlf);
    }
}

} // namespace cofferdam::guest::files
