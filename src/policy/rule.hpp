#pragma once

#include "policy/shell_word.hpp"

#include <cofferdam/rules.hpp>

#include <optional>
#include <span>
#include <vector>

namespace cofferdam::policy {

/// Words of which any one will do. The list is never empty.
using alternatives = std::vector<std::string>;

/// Gives a verdict on every command that it matches.
struct rule {
    /// The program, and the words that follow it.
    std::vector<alternatives> words;
    /// Whether `words` must be the command's first words. If not, options may come between them.
    bool is_prefix = true;
    std::vector<alternatives> with;   ///< Options and operand patterns that the command must have, in any order.
    std::vector<std::string> without; ///< Those that it must not have.

    policy::verdict verdict = verdict::block;
    /// Overrides the file's, where unknown text could complete the rule.
    std::optional<policy::verdict> unclear_verdict;
    std::string reason;
};

enum class match_result { no, maybe, yes };

/// Returns whether the rule matches a command, whose first word must be literal.
match_result match_rule(const rule& candidate, std::span<const shell_word> words);

/// Returns true if `path` is a bare name or is in a system folder, where no command can have put a program.
bool is_system_program(std::string_view path);

} // namespace cofferdam::policy
