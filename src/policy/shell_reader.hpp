#pragma once

// Finds the simple commands in a bash script, without running or expanding anything. The reader accepts more than bash
// does; what matters is that it misses no command that bash would run.

#include "policy/shell_word.hpp"

#include <functional>
#include <optional>
#include <span>
#include <vector>

namespace cofferdam::policy {

/// The limit on nesting of scripts within scripts, of substitutions, and of commands that run other commands.
inline constexpr int max_nesting_depth = 32;

/// Patterns for the names that `find` writes to a pipe.
struct found_names {
    std::optional<std::vector<shell_word>> written; ///< By the last command, if that was `find`.
    std::optional<std::vector<shell_word>> piped;   ///< To the present command, if the one before it was `find`.
};

/// Receives what `read_shell` finds in a script.
class shell_listener {
public:
    virtual ~shell_listener() = default;

    /// Reports a simple command, without its redirections and leading assignments. `words` is never empty. The command
    /// may come from inside a substitution.
    virtual void on_command(std::span<const shell_word> words, int depth) = 0;
    /// Reports a redirection of output to a file. `symbol` is ">>" if it appends, and otherwise ">".
    virtual void on_output_file(std::string_view symbol, const shell_word& file) = 0;
    virtual void on_assignment(std::string_view name) = 0;
    /// Reports a construct whose effect is not known without running it, such as "a coprocess".
    virtual void on_unclear(std::string_view construct) = 0;
    /// Reports a construct at which the reading ends, so that what follows it is not reported.
    virtual void on_unreadable(std::string_view construct) { on_unclear(construct); }
    /// Reports a command or process substitution, before the commands in it.
    virtual void on_substitution() = 0;
    /// Reports a bar between two commands. `||` counts as two.
    virtual void on_pipe() = 0;

    /// Returns `rule_book::looks_inside`, which is false for a policy file of version 1.
    [[nodiscard]] virtual bool looks_inside() const = 0;
    /// Returns where to keep the names that pass from `find` to `xargs`, or null if all found names count as unknown.
    virtual found_names* names_in_pipeline() = 0;
};

/// Reports the commands in `script` to `listener`. A syntax error is reported to `on_unreadable`, and ends the reading.
void read_shell(std::string_view script, shell_listener& listener, int depth = 0);

/// Splits text that `read_shell` cannot read into what may be commands, and calls `on_words` with the words of each.
/// It drops quotes and backslashes, and takes every operator for the end of a command.
void split_loosely(std::string_view text, const std::function<void(std::span<const shell_word>)>& on_words);

} // namespace cofferdam::policy
