#include "policy/shell_lexer.hpp"

#include <boost/algorithm/string/erase.hpp>

#include <algorithm>
#include <charconv>
#include <utility>

namespace cofferdam::policy {
namespace {

constexpr auto npos = std::string_view::npos;

bool is_one_of(char c, std::string_view characters) {
    return characters.find(c) != npos;
}

bool is_name_character(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

/// Consumes up to `max_digits` digits from `text` and returns their value.
std::optional<unsigned> take_number(std::string_view& text, std::size_t max_digits, int base) {
    unsigned number = 0;
    const auto digits = text.substr(0, max_digits);
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number, base);
    text.remove_prefix(static_cast<std::size_t>(end - text.data()));
    return error == std::errc{} ? std::optional{number} : std::nullopt;
}

/// Consumes and decodes the escape sequence after a backslash in `$'...'`. Returns nothing if the sequence is rare or
/// its meaning depends on the locale.
std::optional<char> take_escape(std::string_view& text) {
    constexpr std::string_view escape_letters = "abeEfnrtv\\'\"?";
    constexpr std::string_view escape_values = "\a\b\x1b\x1b\f\n\r\t\v\\'\"?";
    auto code = take_number(text, 3, 8);
    if (!code && !text.empty()) {
        const char letter = text.front();
        text.remove_prefix(1);
        if (is_one_of(letter, escape_letters)) {
            return escape_values[escape_letters.find(letter)];
        }
        if (const auto hex_escape_index = std::string_view{"xuU"}.find(letter); hex_escape_index != npos) {
            code = take_number(text, 2UL << hex_escape_index, 16);
        }
    }
    return code && *code > 0 && *code < 128 ? std::optional{static_cast<char>(*code)} : std::nullopt;
}

} // namespace

shell_lexer::nesting_guard::nesting_guard(int& level) : level_(level) {
    if (level_ >= max_nesting_depth) {
        throw shell_syntax_error{"nesting that is too deep"};
    }
    ++level_;
}

char shell_lexer::peek() {
    while (remaining_.starts_with("\\\n")) {
        remaining_.remove_prefix(2);
    }
    return remaining_.empty() ? '\0' : remaining_.front();
}

char shell_lexer::take() {
    if (remaining_.empty()) {
        throw shell_syntax_error{"a quote or a bracket that is not closed"};
    }
    const char c = remaining_.front();
    remaining_.remove_prefix(1);
    return c;
}

bool shell_lexer::accept(std::string_view text) {
    peek();
    const auto saved_input = remaining_;
    const bool found = std::ranges::all_of(text, [&](char c) { return peek() == c && take() == c; });
    remaining_ = found ? remaining_ : saved_input;
    return found;
}

bool shell_lexer::next_is(std::string_view text) {
    const auto saved_input = remaining_;
    const bool found = accept(text);
    remaining_ = saved_input;
    return found;
}

bool shell_lexer::at_word() {
    return peek() != '\0' && (!is_one_of(peek(), " \t\n;&|()<>") || next_is("<(") || next_is(">("));
}

void shell_lexer::skip_blanks() {
    while (accept(" ") || accept("\t")) {
    }
    if (peek() == '#') {
        remaining_.remove_prefix(std::min(remaining_.find('\n'), remaining_.size()));
    }
}

bool shell_lexer::accept_newline() {
    if (!accept("\n")) {
        return false;
    }
    for (const auto& pending : std::exchange(pending_here_documents_, {})) {
        read_here_document(pending);
    }
    return true;
}

shell_lexer::token shell_lexer::read_word() {
    token word_token;
    peek();
    const auto start = remaining_;
    while (at_word()) {
        word_token.is_plain = word_token.is_plain && !is_one_of(peek(), "\\'\"$`<>");
        if (accept("\\")) {
            word_token.word.add_literal(remaining_.empty() ? '\\' : take());
        } else if (accept("'")) {
            read_single_quoted(word_token.word);
        } else if (accept("$'")) {
            read_ansi_quoted(word_token.word);
        } else if (accept("\"") || accept("$\"")) {
            read_double_quoted(word_token.word, '"');
        } else if (accept("$")) {
            read_dollar(word_token.word, false);
        } else if (accept("`")) {
            read_backquoted(word_token.word, false);
        } else if (accept("<(") || accept(">(")) {
            read_substitution();
            word_token.word.add_unknown(false);
        } else {
            read_unquoted(word_token.word);
        }
    }
    word_token.start = start.data();
    word_token.source_text = start.substr(0, start.size() - remaining_.size());
    boost::algorithm::erase_all(word_token.source_text, "\\\n");
    return word_token;
}

void shell_lexer::read_regular_expression() {
    skip_blanks();
    while (at_word() || is_one_of(peek(), "(|")) {
        if (accept("(")) {
            read_enclosed('(', ')', false);
        } else if (!accept("|")) {
            read_word();
        }
    }
}

void shell_lexer::read_unquoted(shell_word& word) {
    const char c = take();
    if (is_one_of(c, "?*+@!") && accept("(")) {
        read_enclosed('(', ')', false);
        word.add_wildcard();
    } else if (is_one_of(c, "*?")) {
        word.add_wildcard();
    } else if ((c == '[' && at_word() && !(word.equals("") && peek() == '[')) ||
               (c == '{' && at_word() && !next_is("} ") && !(word.equals("") && peek() == '}'))) {
        // This may start a bracket expression or a brace expansion. The words `[`, `[[`, `{` and `{}` do not.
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
        if (const auto decoded = c == '\\' ? take_escape(remaining_) : c) {
            word.add_literal(*decoded);
        } else {
            // The escape sequence may be a NUL, which makes bash drop the rest of the quoted text.
            word.add_unknown(true);
        }
    }
}

void shell_lexer::read_double_quoted(shell_word& word, char delimiter) {
    while (peek() != delimiter) {
        const char c = take();
        if (c == '\\' && !remaining_.empty() && is_one_of(remaining_.front(), "$`\"\\")) {
            word.add_literal(take());
        } else if (c == '$') {
            read_dollar(word, true);
        } else if (c == '`') {
            read_backquoted(word, true);
        } else {
            word.add_literal(c);
        }
    }
    remaining_.remove_prefix(remaining_.empty() ? 0 : 1);
}

void shell_lexer::read_dollar(shell_word& word, bool quoted) {
    bool splits = !quoted;
    if (accept_arithmetic()) {
        // An arithmetic expansion yields a number.
    } else if (accept("(")) {
        read_substitution();
    } else if (accept("[")) {
        read_enclosed('[', ']', true);
    } else if (accept("{")) {
        const auto start = remaining_;
        const bool may_run_commands = is_one_of(peek(), " \t\n|");
        read_enclosed('\0', '}', quoted);
        const auto contents = start.substr(0, start.size() - remaining_.size());
        if (may_run_commands || contents.ends_with("@P}")) {
            listener.on_unclear("an expansion that may run commands");
        }
        splits = splits || is_one_of('@', contents);
    } else if (peek() != '\0' && is_one_of(peek(), "@*#?-$!0123456789")) {
        splits = take() == '@' || splits;
    } else if (is_name_character(peek())) {
        while (is_name_character(peek())) {
            take();
        }
    } else {
        word.add_literal('$');
        return;
    }
    word.add_unknown(splits);
}

void shell_lexer::read_substitution() {
    listener.on_substitution();
    // The here-documents of the enclosing line begin after that line, not inside the substitution.
    auto outer_documents = std::exchange(pending_here_documents_, {});
    read_parenthesised();
    pending_here_documents_.insert(pending_here_documents_.begin(), outer_documents.begin(), outer_documents.end());
}

void shell_lexer::read_backquoted(shell_word& word, bool quoted) {
    const nesting_guard level{depth};
    listener.on_substitution();
    std::string script;
    for (char c = take(); c != '`'; c = take()) {
        const bool is_escape =
            c == '\\' && !remaining_.empty() && is_one_of(remaining_.front(), quoted ? "$`\\\"" : "$`\\");
        script += is_escape ? take() : c;
    }
    read_shell(script, listener, depth);
    word.add_unknown(!quoted);
}

void shell_lexer::read_enclosed(char open, char close, bool quoted) {
    const nesting_guard level{depth};
    shell_word ignored;
    for (std::size_t unclosed = 1; unclosed > 0;) {
        if (!quoted && accept("$'")) {
            read_ansi_quoted(ignored);
        } else if (!quoted && (accept("<(") || accept(">("))) {
            read_substitution();
        } else if (const char c = take(); c == '\\') {
            take();
        } else if (c == '\'') {
            shell_word contents;
            read_single_quoted(contents);
            // Single quotes here hide a closing bracket, but in a subscript or between double quotes they do not
            // prevent an expansion.
            if (contents.text().find_first_of("$`\"\\") != npos) {
                listener.on_unclear("special characters in quotes inside an expansion");
            }
        } else if (c == '"') {
            read_double_quoted(ignored, '"');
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
    const auto saved_input = remaining_;
    if (!accept("((")) {
        return false;
    }
    // Look ahead to tell arithmetic from subshells, since trying one and then the other could take exponential time.
    std::size_t unclosed = 1;
    std::size_t size = 0;
    for (; size < remaining_.size() && unclosed > 0; ++size) {
        if (is_one_of(remaining_[size], "()")) {
            unclosed = remaining_[size] == '(' ? unclosed + 1 : unclosed - 1;
        }
    }
    if (!remaining_.substr(size).starts_with(')')) {
        // These are subshells, but bash first reads the text as arithmetic, and so treats quotes, comments and
        // here-documents in it irregularly.
        if (remaining_.substr(0, size).find_first_of("'\"\\`#<") != npos) {
            listener.on_unclear("parentheses that may be arithmetic or subshells");
        }
        remaining_ = saved_input;
        return false;
    }
    read_enclosed('(', ')', true);
    if (!accept(")")) {
        throw shell_syntax_error{"parentheses that may be arithmetic or subshells"};
    }
    return true;
}

void shell_lexer::expect_here_document(bool strip_tabs) {
    skip_blanks();
    const auto delimiter = read_word();
    if (delimiter.source_text.empty() || !delimiter.word.is_literal() || is_one_of('$', delimiter.source_text)) {
        throw shell_syntax_error{"a here-document with no plain word to end it"};
    }
    pending_here_documents_.push_back({delimiter.word.text(), strip_tabs, delimiter.is_plain});
}

std::string shell_lexer::read_here_document_line(bool join_continuations) {
    std::string line;
    while (join_continuations ? peek() != '\0' : !remaining_.empty()) {
        const char c = take();
        if (c == '\n') {
            break;
        }
        line += c;
        if (join_continuations && c == '\\' && !remaining_.empty()) {
            line += take();
        }
    }
    return line;
}

void shell_lexer::read_here_document(const here_document& pending) {
    std::string body;
    while (!remaining_.empty()) {
        auto line = read_here_document_line(pending.expands);
        const bool ends_as_written = line == pending.delimiter;
        if (pending.strip_tabs) {
            line.erase(0, line.find_first_not_of('\t'));
        }
        if (ends_as_written || line == pending.delimiter) {
            break;
        }
        if (pending.expands) {
            body += line + '\n';
        }
    }
    const nesting_guard level{depth};
    const auto saved_input = std::exchange(remaining_, body);
    shell_word ignored;
    read_double_quoted(ignored, '\0');
    remaining_ = saved_input;
}

} // namespace cofferdam::policy
