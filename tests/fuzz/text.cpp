// Text for a terminal or a language model, and the file of API headers.

#include "base/text.hpp"

#include "base/encoding.hpp"
#include "base/json.hpp"
#include "base/json_writer.hpp"
#include "cli/header_file.hpp"
#include "cli/terminal_filter.hpp"
#include "fuzz/targets.hpp"
#include "tool/screen_text.hpp"

#include <algorithm>

namespace fuzz {
namespace {

using namespace cofferdam;

std::string filtered(std::string_view input, bool split) {
    cli::terminal_filter filter;
    std::string shown;
    for (const auto part : parts_of(input, split)) {
        shown += filter.feed(part);
    }
    return shown + filter.feed({});
}

bool check_terminal(std::string_view input) {
    const auto shown = filtered(input, false);
    require(filtered(input, true) == shown && filtered(shown, false) == shown);
    require(!contains(shown, "\x1b") && !contains(shown, "\u009b"));
    require(text_of(parse_json(json_text(input))) == repair_utf8(input).value_or(std::string{input}));

    const auto text = tools::screen_text(input);
    require(text.size() <= input.size() && std::ranges::count(text, '\n') == std::ranges::count(input, '\n'));
    require(text == input || input.find_first_of("\x1b\r\b") != std::string_view::npos);
    return !contains(text, "\x1b");
}

bool check_headers(std::string_view input) {
    std::map<std::string, std::string> headers;
    try {
        cli::read_header_file(input, "file", headers);
    } catch (const std::invalid_argument& thrown) {
        require(contains(thrown.what(), "'file'"));
        return false;
    }
    for (const auto& [name, value] : headers) {
        require(!name.empty() && name.find_first_of(": \t") == std::string::npos);
        require((name + value).find_first_of(std::string_view{"\r\n\0", 3}) == std::string::npos);
    }
    return true;
}

} // namespace

target terminal() {
    return {
        "terminal",
        check_terminal,
        {"\x1b[1;32mok\x1b[0m é\r\n 1%\r\x1b[K100%\n", "\x1b]8;;file\x1b\\link\x1b]8;;\a a\b_ \x1b(B\u009b😀\x1b[1G"}};
}

target headers() {
    return {"headers", check_headers, {"\xEF\xBB\xBF# note: 1\r\nA-B : \"c\"\r\n\r\n'D: e # f'\nD:\t“g”"}};
}

} // namespace fuzz
