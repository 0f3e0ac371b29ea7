#pragma once

#include "policy/shell_word.hpp"

#include <optional>
#include <span>
#include <vector>

namespace cofferdam::policy {

/// Follows the expression of a `find` command, to tell which files an action in it gets. Only tests of the name narrow
/// that down, so it errs towards more files.
class find_filter {
public:
    /// `arguments` are all the words after `find`.
    explicit find_filter(std::span<const shell_word> arguments);

    /// Takes the expression's next word. `following` is the word after that, or null.
    void read(const shell_word& word, const shell_word* following);

    /// Returns patterns for the files that pass the tests so far.
    [[nodiscard]] std::vector<shell_word> files() const;
    /// Returns patterns for the files that the whole expression prints.
    [[nodiscard]] std::vector<shell_word> printed() const;

private:
    void add_pattern(shell_word prefix, const shell_word& pattern, bool any_case);
    void read_operator(const shell_word& word, bool negated);

    std::vector<shell_word> folders_;
    std::vector<shell_word> patterns_;
    std::vector<shell_word> earlier_alternatives_;
    /// Set by the first `-print`. Without one, every alternative prints.
    std::optional<std::vector<shell_word>> printed_;
    bool filtered_ = false;
    bool may_pass_any_ = false; ///< Whether an alternative in parentheses has no test of the name.
    int open_parentheses_ = 0;
    int negated_parentheses_ = 0; ///< How many are open since the first one that was negated.
    bool negates_next_ = false;
    bool begins_alternative_ = false;
};

} // namespace cofferdam::policy
