#include "policy/shell_lexer.hpp"

#include <algorithm>
#include <array>

namespace cofferdam::policy {
namespace {

using namespace std::string_view_literals;

/// What follows in a longer command counts as unknown.
constexpr std::size_t most_words = 4096;

/// Those that a command, or nothing of interest, follows.
constexpr std::array leading_words{"!"sv,  "{"sv,     "}"sv,     "if"sv, "then"sv, "elif"sv, "else"sv,
                                   "fi"sv, "while"sv, "until"sv, "do"sv, "done"sv, "esac"sv};

constexpr std::string_view name_characters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_0123456789";

std::string_view leading_name(std::string_view written) {
    const auto name = written.substr(0, written.find_first_not_of(name_characters));
    return name.empty() || (name.front() >= '0' && name.front() <= '9') ? std::string_view{} : name;
}

/// The 2 of `2>log`, or the {fd} of `{fd}>log`.
bool names_descriptor(std::string_view written) {
    return written.find_first_not_of("0123456789") == std::string_view::npos ||
           (written.starts_with('{') && written.ends_with('}') &&
            leading_name(written.substr(1)).size() + 2 == written.size());
}

class shell_reader final : shell_lexer {
public:
    shell_reader(std::string_view script, shell_listener& to, int nesting) : shell_lexer(script, to, nesting) {}

    /// Up to the end, or to a closing parenthesis.
    void read_list() {
        for (skip_space(); peek() != '\0' && peek() != ')'; skip_space()) {
            if (accept(";;&") || accept(";;") || accept(";&")) {
                read_patterns();
            } else if (next_is("&>") || !(accept(";") || accept("&") || accept("|") || accept_negation())) {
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
        const deeper level{depth};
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

    void skip_space() {
        do {
            skip_blanks();
        } while (accept_newline());
    }

    /// Before a subshell, where the lexer would see a pattern.
    bool accept_negation() { return next_is("!(") && accept("!"); }

    bool accept_redirection() {
        if (at_word()) {
            return false;
        }
        if (!next_is("<<<") && accept("<<")) {
            expect_document(accept("-"));
            return true;
        }
        for (const auto sign : {"<<<"sv, "&>>"sv, "&>"sv, ">>"sv, ">&"sv, "<&"sv, "<>"sv, ">|"sv, "<"sv, ">"sv}) {
            if (accept(sign)) {
                // A dash that closes a descriptor is a word of its own, and the target of `>&` is expanded twice.
                skip_blanks();
                if (sign.ends_with('&') && accept("-")) {
                    return true;
                }
                if (const auto target = expect_word(); sign == ">&" && !target.plain) {
                    listener.on_unclear("a descriptor that is not a plain number");
                }
                return true;
            }
        }
        return false;
    }

    /// The next word of a simple command, past redirections.
    std::optional<token> next_word() {
        for (;;) {
            do {
                skip_blanks();
            } while (accept_redirection());
            if (!at_word()) {
                return std::nullopt;
            }
            auto read = read_word();
            if (!names_descriptor(read.written) || (peek() != '<' && peek() != '>')) {
                return read;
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
        if (first && !(first->start == start && read_compound(*first))) {
            read_simple(std::move(first));
        }
    }

    /// False if `first` is no reserved word.
    bool read_compound(const token& first) {
        if (first.is("for") || first.is("select")) {
            read_loop_head();
        } else if (first.is("case")) {
            expect_word();
            skip_space();
            expect_word();
            read_patterns();
        } else if (first.is("[[")) {
            read_condition();
        } else if (first.is("function")) {
            expect_word();
        } else if (first.is("coproc")) {
            listener.on_unclear("a coprocess");
        } else if (first.is("time")) {
            for (const auto* option : {"-p", "--"}) {
                skip_blanks();
                accept(option);
            }
            if (peek() == '-') {
                listener.on_unclear("the arguments of 'time'");
            }
        } else {
            return std::ranges::any_of(leading_words, [&](auto word) { return first.is(word); });
        }
        return true;
    }

    void read_loop_head() {
        skip_blanks();
        if (accept_arithmetic()) {
            return;
        }
        listener.on_assignment(expect_word().word.text());
        skip_space();
        // Or else it is `do` or a brace.
        if (at_word() && read_word().is("in")) {
            for (skip_blanks(); at_word(); skip_blanks()) {
                read_word();
            }
        }
    }

    /// Those of one branch of a `case`, or its `esac`.
    void read_patterns() {
        skip_space();
        if (const bool opened = accept("("); expect_word().is("esac") && !opened) {
            return;
        }
        for (skip_blanks(); accept("|"); skip_blanks()) {
            expect_word();
        }
        expect(")");
    }

    void read_condition() {
        const auto accept_sign = [&](const char* sign) { return accept(sign); };
        for (skip_space();; skip_space()) {
            if (at_word() || !std::ranges::any_of(std::array{"(", ")", "&", "|", "<", ">"}, accept_sign)) {
                const auto read = expect_word();
                if (read.is("]]")) {
                    return;
                }
                if (read.is("=~")) {
                    read_regular_expression();
                }
            }
        }
    }

    /// Tells whether the word is an assignment, and reads the rest of one to an array.
    bool read_assignment(const token& read) {
        const auto name = leading_name(read.written);
        const auto rest = std::string_view{read.written}.substr(name.size());
        if (!name.empty() && rest.starts_with('[')) {
            // With any other subscript it passes for a command's name, and is unclear as one.
            const auto end =
                std::min(rest.find_first_not_of(std::string{name_characters} + "$+-.{}\"'", 1), rest.size());
            return rest.substr(end).starts_with("]=") || rest.substr(end).starts_with("]+=");
        }
        if (name.empty() || !(rest.starts_with('=') || rest.starts_with("+="))) {
            return false;
        }
        listener.on_assignment(name);
        if (rest.ends_with('=') && accept("(")) {
            for (skip_space(); !accept(")"); skip_space()) {
                if (const auto item = expect_word().written;
                    item.starts_with('[') && item.find(']') == std::string_view::npos) {
                    throw shell_syntax_error{"a subscript with spaces"};
                }
            }
        }
        return true;
    }

    void read_simple(std::optional<token> next) {
        std::vector<shell_word> words;
        for (; next; next = next_word()) {
            // After the first word too, for `export A=1` and `env A=1`.
            if (read_assignment(*next) && words.empty()) {
                continue;
            }
            if (words.size() <= most_words) {
                words.push_back(words.size() < most_words ? std::move(next->word) : shell_word::anything());
            }
        }
        if (accept("(")) {
            // A function's name. Its body is read as any command, whether it is ever called or not.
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
        listener.on_unclear(error.what);
    }
}

} // namespace cofferdam::policy
