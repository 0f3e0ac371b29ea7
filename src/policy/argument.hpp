#pragma once

// Compares a command's options and operands with those that a rule names.

#include "policy/shell_word.hpp"

#include <span>
#include <vector>

namespace cofferdam::policy {

/// How well an argument fits an option or an operand pattern, from worst to best.
enum class fit {
    none,
    unknown, ///< It depends on text that is not known until the command runs.
    loose,   ///< It is an abbreviation, an option with a value, or a wildcard that covers the operand.
    exact,
};

/// Returns true if the word begins with a dash and has more after it.
bool is_written_option(const shell_word& word);

/// Returns a path or a pattern without `./`, repeated slashes and a trailing slash.
std::string normal_path(const std::string& path);

/// One word of a command, which must outlive this object.
class argument {
public:
    /// `after_dashes` says that the word follows `--`, and so is no option.
    argument(const shell_word& word, bool after_dashes);

    /// `wanted` is an option if it begins with a dash, and otherwise a pattern in the form of `normal_path`.
    [[nodiscard]] fit fit_to(const std::string& wanted) const;
    [[nodiscard]] bool may_split() const { return word_->may_split(); }

private:
    [[nodiscard]] fit fit_to_option(const std::string& wanted) const;
    [[nodiscard]] fit fit_to_operand(const std::string& wanted) const;

    const shell_word* word_;
    bool after_dashes_;
    /// For an operand, its path or pattern, and then each folder whose whole content that names.
    std::vector<std::string> paths_;
};

/// Returns the words from `start` on, and the options before that.
std::vector<argument> read_arguments(std::span<const shell_word> words, std::size_t start);

} // namespace cofferdam::policy
