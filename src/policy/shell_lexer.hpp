#pragma once

#include "policy/shell_reader.hpp"

#include <optional>

namespace cofferdam::policy {

struct shell_syntax_error {
    const char* what;
};

/// The lower half of `read_shell`: words, quotes, expansions and here-documents. Throws `shell_syntax_error`.
class shell_lexer {
public:
    virtual ~shell_lexer() = default;

protected:
    shell_lexer(std::string_view script, shell_listener& to, int nesting)
        : listener(to), depth(nesting), rest_(script) {}

    /// Reads the commands of a substitution, and its closing parenthesis.
    virtual void read_parenthesised() = 0;

    struct token {
        shell_word word;
        const char* start = nullptr;
        std::string written; ///< Without line continuations.
        bool plain = true;   ///< It has no quotes or expansions, and so may be a reserved word.

        [[nodiscard]] bool is(std::string_view reserved) const { return plain && word.is(reserved); }
    };

    /// Counts one level of nesting while it lives.
    class deeper {
    public:
        explicit deeper(int& level);
        deeper(const deeper&) = delete;
        deeper& operator=(const deeper&) = delete;
        ~deeper() { --level_; }

    private:
        int& level_;
    };

    /// The next character, past line continuations; NUL at the end.
    char peek();
    /// Takes `text` if it comes next.
    bool accept(std::string_view text);
    bool next_is(std::string_view text);
    bool at_word();
    [[nodiscard]] const char* position() const { return rest_.data(); }

    /// Skips spaces and a comment.
    void skip_blanks();
    /// Takes a line break if it comes next, and the here-documents that wait for it.
    bool accept_newline();

    token read_word();
    /// After `=~`, where parentheses and bars are part of the word.
    void read_regular_expression();
    /// Takes `((...))` if it comes next, and is not two subshells.
    bool accept_arithmetic();
    /// After `<<` or `<<-`.
    void expect_document(bool strip_tabs);

    shell_listener& listener;
    int depth;

private:
    struct document {
        std::string end;
        bool strip_tabs;
        bool expands;
    };

    char take();
    void read_unquoted(shell_word& word);
    void read_single_quoted(shell_word& word);
    void read_ansi_quoted(shell_word& word);
    /// As between double quotes, up to and with `end`.
    void read_expanding(shell_word& word, char end);
    void read_dollar(shell_word& word, bool quoted);
    void read_backquoted(shell_word& word, bool quoted);
    void read_substitution();
    /// Up to and with the `close` that matches an opening one just taken.
    void read_enclosed(char open, char close, bool quoted);
    void read_document(const document& wanted);
    std::string read_document_line(bool join);

    std::string_view rest_;
    std::vector<document> documents_;
};

} // namespace cofferdam::policy
