#pragma once

#include "policy/rule.hpp"

#include <map>

namespace cofferdam::policy {

/// Holds rules, and finds those that could match a command without looking at the others.
class rule_index {
public:
    void add(rule added);

    /// Returns a superset of the rules that match, in the order in which they were added. The first word must be
    /// literal.
    [[nodiscard]] std::vector<const rule*> candidates(std::span<const shell_word> words) const;

private:
    /// A word and its position in a command. At position 0 it is the program's base name.
    using key = std::pair<std::size_t, std::string>;

    static key key_of(std::size_t position, std::string_view word);

    std::vector<rule> rules_;
    /// Each rule is under the alternatives of one of its words: the one that the fewest earlier rules have.
    std::map<key, std::vector<std::size_t>> by_word_;
    std::map<key, std::vector<std::size_t>> by_program_; ///< For commands whose words are not all known.
    std::vector<std::size_t> with_program_pattern_;
    std::size_t longest_prefix_ = 1;
};

} // namespace cofferdam::policy
