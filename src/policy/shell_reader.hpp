#pragma once

// Finds the simple commands in a bash script, without running or expanding anything. The reader accepts more than bash
// does; what matters is that it misses no command that bash would run.

#include "policy/shell_word.hpp"

#include <span>
#include <vector>

namespace cofferdam::policy {

/// The limit on nesting of scripts within scripts, of substitutions, and of commands that run other commands.
inline constexpr int max_nesting_depth = 32;

/// Receives what `read_shell` finds in a script.
class shell_listener {
public:
    virtual ~shell_listener() = default;

    /// Reports a simple command, without its redirections and leading assignments. `words` is never empty. The command
    /// may come from inside a substitution.
    virtual void on_command(std::span<const shell_word> words, int depth) = 0;
    virtual void on_assignment(std::string_view name) = 0;
    /// Reports a construct whose effect is not known without running it, such as "a command substitution".
    virtual void on_unclear(std::string_view construct) = 0;
};

/// Reports the commands in `script` to `listener`. A syntax error is reported to `on_unclear`, and ends the reading.
void read_shell(std::string_view script, shell_listener& listener, int depth = 0);

} // namespace cofferdam::policy
