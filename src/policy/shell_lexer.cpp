#include "policy/shell_lexer.hpp"

#include <boost/algorithm/string/erase.hpp>

#include <algorithm>
#include <charconv>
#include <utility>

namespace cofferdam::policy {
namespace {

constexpr auto npos = std::string_view::npos;

bool among(char c, std::string_view set) {
    return set.find(c) != npos;
}

bool in_name(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

/// Takes up to `most` digits from `text`.
std::optional<unsigned> take_number(std::string_view& text, std::size_t most, int base) {
    unsigned number = 0;
    const auto digits = text.substr(0, most);
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number, base);
    text.remove_prefix(static_cast<std::size_t>(end - text.data()));
    return error == std::errc{} ? std::optional{number} : std::nullopt;
}

/// Takes what follows a backslash in `$'...'`. Nothing for one whose meaning depends on the locale, or is rare.
std::optional<char> take_escape(std::string_view& text) {
    constexpr std::string_view names = "abeEfnrtv\\'\"?";
    constexpr std::string_view meanings = "\a\b\x1b\x1b\f\n\r\t\v\\'\"?";
    auto code = take_number(text, 3, 8);
    if (!code && !text.empty()) {
        const char name = text.front();
        text.remove_prefix(1);
        if (among(name, names)) {
            return meanings[names.find(name)];
        }
        if (const auto kind = std::string_view{"xuU"}.find(name); kind != npos) {
            code = take_number(text, 2UL << kind, 16);
        }
    }
    return code && *code > 0 && *code < 128 ? std::optional{static_cast<char>(*code)} : std::nullopt;
}

} // namespace

shell_lexer::deeper::deeper(int& level) : level_(level) {
    if (level_ >= deepest_nesting) {
        throw shell_syntax_error{"nesting that is too deep"};
    }
    ++level_;
}

char shell_lexer::peek() {
    while (rest_.starts_with("\\\n")) {
        rest_.remove_prefix(2);
    }
    return rest_.empty() ? '\0' : rest_.front();
}

char shell_lexer::take() {
    if (rest_.empty()) {
        throw shell_syntax_error{"a quote or a bracket that is not closed"};
    }
    const char c = rest_.front();
    rest_.remove_prefix(1);
    return c;
}

bool shell_lexer::accept(std::string_view text) {
    peek();
    const auto before = rest_;
    const bool found = std::ranges::all_of(text, [&](char c) { return peek() == c && take() == c; });
    rest_ = found ? rest_ : before;
    return found;
}

bool shell_lexer::next_is(std::string_view text) {
    const auto before = rest_;
    const bool found = accept(text);
    rest_ = before;
    return found;
}

bool shell_lexer::at_word() {
    return peek() != '\0' && (!among(peek(), " \t\n;&|()<>") || next_is("<(") || next_is(">("));
}

void shell_lexer::skip_blanks() {
    while (accept(" ") || accept("\t")) {
    }
    if (peek() == '#') {
        rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
    }
}

bool shell_lexer::accept_newline() {
    if (!accept("\n")) {
        return false;
    }
    for (const auto& wanted : std::exchange(documents_, {})) {
        read_document(wanted);
    }
    return true;
}

shell_lexer::token shell_lexer::read_word() {
    token read;
    peek();
    const auto start = rest_;
    while (at_word()) {
        read.plain = read.plain && !among(peek(), "\\'\"$`<>");
        if (accept("\\")) {
            read.word.add_literal(rest_.empty() ? '\\' : take());
        } else if (accept("'")) {
            read_single_quoted(read.word);
        } else if (accept("$'")) {
            read_ansi_quoted(read.word);
        } else if (accept("\"") || accept("$\"")) {
            read_expanding(read.word, '"');
        } else if (accept("$")) {
            read_dollar(read.word, false);
        } else if (accept("`")) {
            read_backquoted(read.word, false);
        } else if (accept("<(") || accept(">(")) {
            read_substitution();
            read.word.add_unknown(false);
        } else {
            read_unquoted(read.word);
        }
    }
    read.start = start.data();
    read.written = start.substr(0, start.size() - rest_.size());
    boost::algorithm::erase_all(read.written, "\\\n");
    return read;
}

void shell_lexer::read_regular_expression() {
    skip_blanks();
    while (at_word() || among(peek(), "(|")) {
        if (accept("(")) {
            read_enclosed('(', ')', false);
        } else if (!accept("|")) {
            read_word();
        }
    }
}

void shell_lexer::read_unquoted(shell_word& word) {
    const char c = take();
    if (among(c, "?*+@!") && accept("(")) {
        read_enclosed('(', ')', false);
        word.add_wildcard();
    } else if (among(c, "*?")) {
        word.add_wildcard();
    } else if ((c == '[' && at_word() && !(word.is("") && peek() == '[')) ||
               (c == '{' && at_word() && !next_is("} ") && !(word.is("") && peek() == '}'))) {
        // Perhaps a bracket expression or a brace expansion, unlike `[`, `[[`, `{` and `{}`.
        word.add_unknown(true);
    } else {
        word.add_literal(c);
    }
}

void shell_lexer::read_single_quoted(shell_word& word) {
    for (char c = take(); c != '\''; c = take()) {
        word.add_literal(c);
    }
}

void shell_lexer::read_ansi_quoted(shell_word& word) {
    for (char c = take(); c != '\''; c = take()) {
        if (const auto meant = c == '\\' ? take_escape(rest_) : c) {
            word.add_literal(*meant);
        } else {
            // It may be a NUL, which drops the rest of the quote.
            word.add_unknown(true);
        }
    }
}

void shell_lexer::read_expanding(shell_word& word, char end) {
    while (peek() != end) {
        const char c = take();
        if (c == '\\' && !rest_.empty() && among(rest_.front(), "$`\"\\")) {
            word.add_literal(take());
        } else if (c == '$') {
            read_dollar(word, true);
        } else if (c == '`') {
            read_backquoted(word, true);
        } else {
            word.add_literal(c);
        }
    }
    rest_.remove_prefix(rest_.empty() ? 0 : 1);
}

void shell_lexer::read_dollar(shell_word& word, bool quoted) {
    bool splits = !quoted;
    if (accept_arithmetic()) {
        // It gives a number.
    } else if (accept("(")) {
        read_substitution();
    } else if (accept("[")) {
        read_enclosed('[', ']', true);
    } else if (accept("{")) {
        const auto start = rest_;
        const bool runs = among(peek(), " \t\n|");
        read_enclosed('\0', '}', quoted);
        const auto inside = start.substr(0, start.size() - rest_.size());
        if (runs || inside.ends_with("@P}")) {
            listener.on_unclear("an expansion that may run commands");
        }
        splits = splits || among('@', inside);
    } else if (peek() != '\0' && among(peek(), "@*#?-$!0123456789")) {
        splits = take() == '@' || splits;
    } else if (in_name(peek())) {
        while (in_name(peek())) {
            take();
        }
    } else {
        word.add_literal('$');
        return;
    }
    word.add_unknown(splits);
}

void shell_lexer::read_substitution() {
    listener.on_unclear("a command substitution");
    // The documents of the line outside begin after that line.
    auto outside = std::exchange(documents_, {});
    read_parenthesised();
    documents_.insert(documents_.begin(), outside.begin(), outside.end());
}

void shell_lexer::read_backquoted(shell_word& word, bool quoted) {
    const deeper level{depth};
    listener.on_unclear("a command substitution");
    std::string script;
    for (char c = take(); c != '`'; c = take()) {
        const bool escape = c == '\\' && !rest_.empty() && among(rest_.front(), quoted ? "$`\\\"" : "$`\\");
        script += escape ? take() : c;
    }
    read_shell(script, listener, depth);
    word.add_unknown(!quoted);
}

void shell_lexer::read_enclosed(char open, char close, bool quoted) {
    const deeper level{depth};
    shell_word ignored;
    for (std::size_t unclosed = 1; unclosed > 0;) {
        if (!quoted && accept("$'")) {
            read_ansi_quoted(ignored);
        } else if (!quoted && (accept("<(") || accept(">("))) {
            read_substitution();
        } else if (const char c = take(); c == '\\') {
            take();
        } else if (c == '\'') {
            shell_word inside;
            read_single_quoted(inside);
            // Such quotes hide a closing bracket, but in a subscript or between double quotes not an expansion.
            if (inside.text().find_first_of("$`\"\\") != npos) {
                listener.on_unclear("special characters in quotes inside an expansion");
            }
        } else if (c == '"') {
            read_expanding(ignored, '"');
        } else if (c == '$') {
            read_dollar(ignored, quoted);
        } else if (c == '`') {
            read_backquoted(ignored, quoted);
        } else if (c == open || c == close) {
            unclosed = c == open ? unclosed + 1 : unclosed - 1;
        }
    }
}

bool shell_lexer::accept_arithmetic() {
    const auto before = rest_;
    if (!accept("((")) {
        return false;
    }
    // Decided by a look ahead, since reading it one way and then the other could take exponential time.
    std::size_t unclosed = 1;
    std::size_t size = 0;
    for (; size < rest_.size() && unclosed > 0; ++size) {
        if (among(rest_[size], "()")) {
            unclosed = rest_[size] == '(' ? unclosed + 1 : unclosed - 1;
        }
    }
    if (!rest_.substr(size).starts_with(')')) {
        // Bash has by then read it as arithmetic, and is odd about quotes, comments and here-documents in it.
        if (rest_.substr(0, size).find_first_of("'\"\\`#<") != npos) {
            listener.on_unclear("parentheses that may be arithmetic or subshells");
        }
        rest_ = before;
        return false;
    }
    read_enclosed('(', ')', true);
    if (!accept(")")) {
        throw shell_syntax_error{"parentheses that may be arithmetic or subshells"};
    }
    return true;
}

void shell_lexer::expect_document(bool strip_tabs) {
    skip_blanks();
    const auto end = read_word();
    if (end.written.empty() || !end.word.known() || among('$', end.written)) {
        throw shell_syntax_error{"a here-document with no plain word to end it"};
    }
    documents_.push_back({end.word.text(), strip_tabs, end.plain});
}

std::string shell_lexer::read_document_line(bool join) {
    std::string line;
    while (join ? peek() != '\0' : !rest_.empty()) {
        const char c = take();
        if (c == '\n') {
            break;
        }
        line += c;
        if (join && c == '\\' && !rest_.empty()) {
            line += take();
        }
    }
    return line;
}

void shell_lexer::read_document(const document& wanted) {
    std::string body;
    while (!rest_.empty()) {
        auto line = read_document_line(wanted.expands);
        const bool ends_as_written = line == wanted.end;
        if (wanted.strip_tabs) {
            line.erase(0, line.find_first_not_of('\t'));
        }
        if (ends_as_written || line == wanted.end) {
            break;
        }
        if (wanted.expands) {
            body += line + '\n';
        }
    }
    const deeper level{depth};
    const auto after = std::exchange(rest_, body);
    shell_word ignored;
    read_expanding(ignored, '\0');
    rest_ = after;
}

} // namespace cofferdam::policy
