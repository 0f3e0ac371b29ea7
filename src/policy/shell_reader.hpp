#pragma once

// Finds the simple commands in a bash script, without running or expanding anything. It accepts more than bash does;
// what matters is that it misses no command that bash would run.

#include "policy/shell_word.hpp"

#include <span>
#include <vector>

namespace cofferdam::policy {

/// Of scripts in scripts, substitutions and commands that run commands.
inline constexpr int deepest_nesting = 32;

class shell_listener {
public:
    virtual ~shell_listener() = default;

    /// Without its redirections and leading assignments; never empty. It may come from inside a substitution.
    virtual void on_command(std::span<const shell_word> words, int depth) = 0;
    virtual void on_assignment(std::string_view name) = 0;
    /// Something whose effect cannot be told, such as "a command substitution".
    virtual void on_unclear(std::string_view what) = 0;
};

/// A syntax error is unclear, and ends the reading.
void read_shell(std::string_view script, shell_listener& listener, int depth = 0);

} // namespace cofferdam::policy
