#include "base/text.hpp"
#include "policy/shell_lexer.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace cofferdam::policy {
namespace {

using namespace std::string_view_literals;

/// In a command with more words than this, the remaining words count as unknown.
constexpr std::size_t max_command_words = 4096;

/// Reserved words that the reader skips, because what follows them is a command or nothing of interest.
constexpr std::array skipped_reserved_words{"!"sv,  "{"sv,     "}"sv,     "if"sv, "then"sv, "elif"sv, "else"sv,
                                            "fi"sv, "while"sv, "until"sv, "do"sv, "done"sv, "esac"sv};

constexpr std::string_view name_characters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_0123456789";

std::string_view leading_name(std::string_view source_text) {
    const auto name = source_text.substr(0, source_text.find_first_not_of(name_characters));
    return name.empty() || (name.front() >= '0' && name.front() <= '9') ? std::string_view{} : name;
}

/// Returns true for a word that can name a redirection's descriptor: the 2 of `2>log`, or the {fd} of `{fd}>log`.
bool is_descriptor_prefix(std::string_view source_text) {
    return source_text.find_first_not_of("0123456789") == std::string_view::npos ||
           (source_text.starts_with('{') && source_text.ends_with('}') &&
            leading_name(source_text.substr(1)).size() + 2 == source_text.size());
}

class shell_reader final : shell_lexer {
public:
    shell_reader(std::string_view script, shell_listener& script_listener, int initial_depth)
        : shell_lexer(script, script_listener, initial_depth) {}

    /// Reads commands up to the end of the script or a closing parenthesis.
    void read_list() {
        for (skip_blanks_and_newlines(); peek() != '\0' && peek() != ')'; skip_blanks_and_newlines()) {
            if (accept(";;&") || accept(";;") || accept(";&")) {
                read_case_patterns();
            } else if (accept("|")) {
                listener.on_pipe();
            } else if (next_is("&>") || !(accept(";") || accept("&") || accept_negation())) {
                read_command();
            }
        }
    }

    void read_script() {
        read_list();
        if (peek() != '\0') {
            throw shell_syntax_error{"a parenthesis that closes nothing"};
        }
    }

private:
    void read_parenthesised() override {
        const nesting_guard level{depth};
        read_list();
        expect(")");
    }

    void expect(std::string_view text) {
        if (!accept(text)) {
            throw shell_syntax_error{"a parenthesis that is not closed"};
        }
    }

    token expect_word() {
        skip_blanks();
        if (!at_word()) {
            throw shell_syntax_error{"a word that is missing"};
        }
        return read_word();
    }

    void skip_blanks_and_newlines() {
        do {
            skip_blanks();
        } while (accept_newline());
    }

    /// Consumes a `!` directly before a subshell, which the lexer would otherwise read as the pattern `!(...)`.
    bool accept_negation() { return next_is("!(") && accept("!"); }

    bool accept_redirection() {
        if (at_word()) {
            return false;
        }
        if (!next_is("<<<") && accept("<<")) {
            expect_here_document(accept("-"));
            return true;
        }
        for (const auto symbol : {"<<<"sv, "&>>"sv, "&>"sv, ">>"sv, ">&"sv, "<&"sv, "<>"sv, ">|"sv, "<"sv, ">"sv}) {
            if (accept(symbol)) {
                // A dash that closes a descriptor is a word of its own, and the target of `>&` is expanded twice.
                skip_blanks();
                if (symbol.ends_with('&') && accept("-")) {
                    return true;
                }
                const auto target = expect_word();
                if (symbol == ">&" && !target.is_plain) {
                    listener.on_unclear("a descriptor that is not a plain number");
                }
                const bool names_descriptor =
                    symbol == ">&" && target.source_text.find_first_not_of("0123456789-") == std::string_view::npos;
                if (contains(symbol, ">") && !names_descriptor) {
                    listener.on_output_file(symbol.ends_with(">>") ? ">>" : ">", target.word);
                }
                return true;
            }
        }
        return false;
    }

    /// Skips redirections and returns the next word of a simple command.
    std::optional<token> next_word() {
        for (;;) {
            do {
                skip_blanks();
            } while (accept_redirection());
            if (!at_word()) {
                return std::nullopt;
            }
            auto current = read_word();
            if (!is_descriptor_prefix(current.source_text) || (peek() != '<' && peek() != '>')) {
                return current;
            }
        }
    }

    void read_command() {
        if (accept_arithmetic()) {
            return;
        }
        if (accept("(")) {
            read_parenthesised();
            return;
        }
        // After a redirection, no word is reserved.
        const auto* start = position();
        auto first = next_word();
        if (first && !(first->start == start && read_compound_command(*first))) {
            read_simple_command(std::move(first));
        }
    }

    /// Reads the construct that the reserved word `first` begins. Returns false if `first` is not a reserved word.
    bool read_compound_command(const token& first) {
        if (first.equals("for") || first.equals("select")) {
            read_loop_head();
        } else if (first.equals("case")) {
            expect_word();
            skip_blanks_and_newlines();
            expect_word();
            read_case_patterns();
        } else if (first.equals("[[")) {
            read_condition();
        } else if (first.equals("function")) {
            expect_word();
        } else if (first.equals("coproc")) {
            listener.on_unclear("a coprocess");
        } else if (first.equals("time")) {
            for (const auto* option : {"-p", "--"}) {
                skip_blanks();
                accept(option);
            }
            if (peek() == '-') {
                listener.on_unclear("the arguments of 'time'");
            }
        } else {
            return std::ranges::any_of(skipped_reserved_words, [&](auto word) { return first.equals(word); });
        }
        return true;
    }

    void read_loop_head() {
        skip_blanks();
        if (accept_arithmetic()) {
            return;
        }
        listener.on_assignment(expect_word().word.text());
        skip_blanks_and_newlines();
        // If the next word is not `in`, it is `do` or a brace.
        if (at_word() && read_word().equals("in")) {
            for (skip_blanks(); at_word(); skip_blanks()) {
                read_word();
            }
        }
    }

    /// Reads the patterns of one branch of a `case`, or the closing `esac`.
    void read_case_patterns() {
        skip_blanks_and_newlines();
        if (const bool has_open_parenthesis = accept("("); expect_word().equals("esac") && !has_open_parenthesis) {
            return;
        }
        for (skip_blanks(); accept("|"); skip_blanks()) {
            expect_word();
        }
        expect(")");
    }

    void read_condition() {
        const auto accept_operator = [&](const char* symbol) { return accept(symbol); };
        for (skip_blanks_and_newlines();; skip_blanks_and_newlines()) {
            if (at_word() || !std::ranges::any_of(std::array{"(", ")", "&", "|", "<", ">"}, accept_operator)) {
                const auto current = expect_word();
                if (current.equals("]]")) {
                    return;
                }
                if (current.equals("=~")) {
                    read_regular_expression();
                }
            }
        }
    }

    /// Returns true if the word is an assignment. For an array assignment, also reads the elements.
    bool read_assignment(const token& current) {
        const auto name = leading_name(current.source_text);
        const auto rest = std::string_view{current.source_text}.substr(name.size());
        if (!name.empty() && rest.starts_with('[')) {
            // A word with a more complex subscript is treated as a command name, which is then reported as unclear.
            const auto end =
                std::min(rest.find_first_not_of(std::string{name_characters} + "$+-.{}\"'", 1), rest.size());
            return rest.substr(end).starts_with("]=") || rest.substr(end).starts_with("]+=");
        }
        if (name.empty() || !(rest.starts_with('=') || rest.starts_with("+="))) {
            return false;
        }
        listener.on_assignment(name);
        if (rest.ends_with('=') && accept("(")) {
            for (skip_blanks_and_newlines(); !accept(")"); skip_blanks_and_newlines()) {
                if (const auto item = expect_word().source_text;
                    item.starts_with('[') && item.find(']') == std::string_view::npos) {
                    throw shell_syntax_error{"a subscript with spaces"};
                }
            }
        }
        return true;
    }

    void read_simple_command(std::optional<token> next) {
        std::vector<shell_word> words;
        for (; next; next = next_word()) {
            // Assignments are reported after the first word too, to cover `export A=1` and `env A=1`.
            if (read_assignment(*next) && words.empty()) {
                continue;
            }
            if (words.size() <= max_command_words) {
                words.push_back(words.size() < max_command_words ? std::move(next->word) : shell_word::any_words());
            }
        }
        if (accept("(")) {
            // This is a function definition. Its body is read like any other command, even if it is never called.
            skip_blanks();
            expect(")");
            if (words.size() == 1) {
                return;
            }
        }
        if (!words.empty()) {
            listener.on_command(words, depth);
        }
    }
};

} // namespace

void read_shell(std::string_view script, shell_listener& listener, int depth) {
    try {
        if (script.find('\0') != std::string_view::npos) {
            throw shell_syntax_error{"a NUL byte"};
        }
        shell_reader{script, listener, depth}.read_script();
    } catch (const shell_syntax_error& error) {
        listener.on_unreadable(error.message);
    }
}

void split_loosely(std::string_view text, const std::function<void(std::span<const shell_word>)>& on_words) {
    std::vector<shell_word> words;
    std::string word;
    for (std::size_t i = 0; i <= text.size(); ++i) {
        const char c = i < text.size() ? text[i] : '\n';
        const bool ends_command = "\n;&|()`\0"sv.find(c) != std::string_view::npos;
        if (text.substr(i).starts_with("\\\n")) {
            ++i;
        } else if (!ends_command && " \t<>"sv.find(c) == std::string_view::npos) {
            word.append(c == '\'' || c == '"' || c == '\\' ? 0 : 1, c);
        } else {
            const bool is_prefix =
                words.empty() && (contains(word, "=") || std::ranges::count(skipped_reserved_words, word) != 0);
            if (!word.empty() && !is_prefix) {
                words.emplace_back(word);
            }
            word.clear();
        }
        if (!words.empty() && (ends_command || words.size() == max_command_words)) {
            on_words(std::exchange(words, {}));
        }
    }
}

} // namespace cofferdam::policy
