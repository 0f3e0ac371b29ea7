#include "tool/screen_text.hpp"

#include <algorithm>
#include <utility>

namespace cofferdam::tools {
namespace {

/// Returns the size of the escape sequence with which `text` begins, by the forms of ECMA-48, or 0 if it is incomplete.
std::size_t escape_sequence_size(std::string_view text) {
    constexpr std::size_t longest = 4096;
    text = text.substr(0, longest);
    const char kind = text.size() > 1 ? text[1] : '\0';
    if (kind == ']' || kind == 'P' || kind == '_') {
        // A string, such as a window's title or a hyperlink's target, ends with a bell or with the next sequence.
        const auto end = text.find_first_of("\a\x1b\n", 2);
        return end == std::string_view::npos || text[end] == '\n' ? 0 : end + (text[end] == '\a' ? 1 : 0);
    }
    const char last_parameter = kind == '[' ? '?' : '/';
    auto end = kind == '[' ? 2UL : 1UL;
    while (end < text.size() && text[end] >= ' ' && text[end] <= last_parameter) {
        ++end;
    }
    return end < text.size() && text[end] > last_parameter && text[end] <= '~' ? end + 1 : 0;
}

void erase_last_character(std::string& text, std::size_t line_start) {
    while (text.size() > line_start) {
        const auto byte = static_cast<unsigned char>(text.back());
        text.pop_back();
        if ((byte & 0xC0U) != 0x80) {
            break;
        }
    }
}

} // namespace

std::string screen_text(std::string_view bytes) {
    std::string text;
    std::size_t line_start = 0;
    bool at_line_start = false; // The line is dropped only when something is written over it.
    while (!bytes.empty()) {
        const char c = bytes.front();
        const auto sequence = bytes.substr(0, c == '\x1b' ? escape_sequence_size(bytes) : 0);
        bytes.remove_prefix(std::max<std::size_t>(sequence.size(), 1));
        if (c == '\r' || sequence == "\x1b[G" || sequence == "\x1b[0G" || sequence == "\x1b[1G") {
            at_line_start = true;
        } else if (c == '\b') {
            erase_last_character(text, at_line_start ? text.size() : line_start);
        } else if (c == '\n') {
            text += at_line_start ? "\r\n" : "\n";
            line_start = text.size();
            at_line_start = false;
        } else if (sequence.empty()) {
            text.resize(std::exchange(at_line_start, false) ? line_start : text.size());
            text += c;
        }
    }
    return text;
}

} // namespace cofferdam::tools
