#pragma once

#include "policy/shell_reader.hpp"

#include <optional>

namespace cofferdam::policy {

struct shell_syntax_error {
    const char* message;
};

/// Reads words, quotes, expansions and here-documents for `read_shell`. Throws `shell_syntax_error`.
class shell_lexer {
public:
    virtual ~shell_lexer() = default;

protected:
    shell_lexer(std::string_view script, shell_listener& script_listener, int initial_depth)
        : listener(script_listener), depth(initial_depth), remaining_(script) {}

    /// Reads the commands of a substitution, and its closing parenthesis.
    virtual void read_parenthesised() = 0;

    struct token {
        shell_word word;
        const char* start = nullptr;
        std::string source_text; ///< The word as written, without line continuations.
        bool is_plain = true;    ///< The word has no quotes or expansions, so it may be a reserved word.

        [[nodiscard]] bool equals(std::string_view reserved_word) const {
            return is_plain && word.equals(reserved_word);
        }
    };

    /// Adds one to the nesting depth for its lifetime. Throws if the nesting is too deep.
    class nesting_guard {
    public:
        explicit nesting_guard(int& level);
        nesting_guard(const nesting_guard&) = delete;
        nesting_guard& operator=(const nesting_guard&) = delete;
        ~nesting_guard() { --level_; }

    private:
        int& level_;
    };

    /// Skips line continuations and returns the next character, or NUL at the end of the script.
    char peek();
    /// Consumes `text` if it comes next.
    bool accept(std::string_view text);
    bool next_is(std::string_view text);
    bool at_word();
    [[nodiscard]] const char* position() const { return remaining_.data(); }

    /// Skips spaces and a comment.
    void skip_blanks();
    /// Consumes a line break if it comes next, and then the bodies of the pending here-documents.
    bool accept_newline();

    token read_word();
    /// Reads the operand after `=~`, in which parentheses and bars are part of the word.
    void read_regular_expression();
    /// Consumes `((...))` if it comes next and is arithmetic rather than two nested subshells.
    bool accept_arithmetic();
    /// Reads the delimiter after `<<` or `<<-`, and records a here-document whose body starts on the next line.
    void expect_here_document(bool strip_tabs);

    shell_listener& listener;
    int depth;

private:
    struct here_document {
        std::string delimiter;
        bool strip_tabs;
        bool expands;
    };

    char take();
    void read_unquoted(shell_word& word);
    void read_single_quoted(shell_word& word);
    void read_ansi_quoted(shell_word& word);
    /// Reads text by the rules that apply between double quotes, up to and including `delimiter`.
    void read_double_quoted(shell_word& word, char delimiter);
    void read_dollar(shell_word& word, bool quoted);
    void read_backquoted(shell_word& word, bool quoted);
    void read_substitution();
    /// Reads up to and including the `close` bracket that matches the opening bracket just consumed.
    void read_enclosed(char open, char close, bool quoted);
    void read_here_document(const here_document& pending);
    std::string read_here_document_line(bool join_continuations);

    std::string_view remaining_;
    std::vector<here_document> pending_here_documents_;
};

} // namespace cofferdam::policy
