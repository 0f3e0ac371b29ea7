#include "cli/header_file.hpp"

#include "base/encoding.hpp"
#include "base/http_syntax.hpp"
#include "base/text.hpp"
#include "posix/files.hpp"

#include <algorithm>
#include <stdexcept>
#include <system_error>

#include <fcntl.h>

namespace cofferdam::cli {
namespace {

std::string_view without_blanks(std::string_view text) {
    constexpr std::string_view blanks = " \t\v\f\r";
    text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
    return text.substr(0, text.find_last_not_of(blanks) + 1);
}

bool is_in_quotes(std::string_view text) {
    return text.size() >= 2 && (text.front() == '"' || text.front() == '\'') && text.back() == text.front();
}

/// Returns why a value may not be what its author meant, or null. Some headers need each of these.
const char* doubt_about_value(std::string_view value) {
    if (is_in_quotes(value)) {
        return "its value is in quotes, which are sent too";
    }
    if (contains(value, " #") || contains(value, "\t#")) {
        return "its value has a '#', and what follows that is sent too";
    }
    if (std::ranges::any_of(value, [](unsigned char c) { return c > 0x7f; })) {
        return "its value has a character that is not ASCII, such as a typographic quote or space, which is sent too";
    }
    return value.empty() ? "its value is empty" : nullptr;
}

} // namespace

std::vector<std::string> read_header_file(std::string_view text, const std::string& path,
                                          std::map<std::string, std::string>& headers) {
    if (text.find('\0') != std::string_view::npos) {
        throw std::invalid_argument{quote(path) + " has NUL bytes, as UTF-16 does; save it as UTF-8"};
    }
    std::vector<std::string> warnings;
    for (std::size_t number = 1; !text.empty(); ++number) {
        const auto end = std::min(text.find_first_of("\r\n"), text.size());
        auto line = without_blanks(without_byte_order_mark(text.substr(0, end)));
        text.remove_prefix(std::min(end + (text.substr(end).starts_with("\r\n") ? 2 : 1), text.size()));
        if (line.empty() || line.starts_with('#')) {
            continue;
        }
        if (is_in_quotes(line) && line.find(line.front(), 1) == line.size() - 1) {
            line = line.substr(1, line.size() - 2);
        }
        const auto place = "line " + std::to_string(number) + " of " + quote(path);
        const auto colon = line.find(':');
        const auto name = without_blanks(line.substr(0, colon));
        if (colon == std::string_view::npos || !is_http_token(name) || name.starts_with('\'')) {
            throw std::invalid_argument{place + " is not 'Name: value', with a name of one word"};
        }
        const auto value = without_blanks(line.substr(colon + 1));
        if (std::ranges::any_of(value, [](unsigned char c) { return is_ascii_control(c) && c != '\t'; })) {
            throw std::invalid_argument{place + " has a control character"};
        }
        if (const char* doubt = doubt_about_value(value)) {
            warnings.push_back(place + ": " + doubt);
        }
        auto& all_values = headers[std::string{name}];
        all_values.append(all_values.empty() ? "" : ", ").append(value);
    }
    if (headers.empty()) {
        warnings.push_back(quote(path) + " has no header");
    }
    return warnings;
}

std::string read_secret(const std::string& path) {
    try {
        std::string text{without_byte_order_mark(read_rest(open_file(path, O_RDONLY), path, 64UL << 10U))};
        return text.erase(text.find_last_not_of("\r\n") + 1);
    } catch (const std::system_error& thrown) {
        throw std::invalid_argument{thrown.what()};
    }
}

} // namespace cofferdam::cli
