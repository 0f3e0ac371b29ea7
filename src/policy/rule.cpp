#include "policy/rule.hpp"

#include "policy/argument.hpp"
#include "policy/wrappers.hpp"

#include <algorithm>
#include <array>

#include <fnmatch.h>

namespace cofferdam::policy {
namespace {

using word_list = std::span<const shell_word>;

/// A rule that restricts a program applies at any path. A rule that allows one applies only to the exact path in the
/// rule, or to a system program, since a file elsewhere could be anything under that name.
bool names_program(const rule& candidate, const std::string& program) {
    const std::string base{base_name(program)};
    return std::ranges::any_of(candidate.words.front(), [&](const std::string& name) {
        const std::string wanted{base_name(name)};
        return (candidate.is_prefix ? wanted == base : ::fnmatch(wanted.c_str(), base.c_str(), 0) == 0) &&
               (candidate.verdict != verdict::allow || name == program ||
                (is_system_program(name) && is_system_program(program)));
    });
}

match_result match_word(const alternatives& wanted, const shell_word& word) {
    if (std::ranges::none_of(wanted, [&](const auto& text) { return word.may_equal(text); })) {
        return match_result::no;
    }
    return word.is_literal() ? match_result::yes : match_result::maybe;
}

/// How a command has a rule's `words`, and where its other words begin.
struct leading_match {
    match_result result = match_result::no;
    std::size_t end = 0;
};

leading_match match_first_words(const rule& candidate, word_list words) {
    auto match = match_result::yes;
    for (std::size_t i = 1; i < candidate.words.size(); ++i) {
        match = i < words.size() ? std::min(match, match_word(candidate.words[i], words[i])) : match_result::no;
        if (match == match_result::no || words[i].may_split()) {
            return {match, i};
        }
    }
    return {match, candidate.words.size()};
}

/// Matches `git push` in `git -C dir push`. Nothing says which options take a value, so each is read both ways.
leading_match match_among_options(const rule& candidate, word_list words) {
    // How well the words so far can be read as the rule's first 1, 2, ... words.
    std::vector<match_result> matched(candidate.words.size(), match_result::no);
    matched.front() = match_result::yes;
    auto last_operand = words.size() - 1;
    while (last_operand > 0 && is_written_option(words[last_operand])) {
        --last_operand;
    }
    std::size_t end = 1;
    for (; end < words.size() && matched.back() == match_result::no; ++end) {
        const auto& word = words[end];
        const auto& previous = words[end - 1];
        const bool may_be_value = is_written_option(previous) && previous.text().find('=') == std::string::npos;
        // Unknown text is taken for the value only if a subcommand can still follow.
        if (may_be_value && !word.is_literal() && end < last_operand) {
            continue;
        }
        for (auto count = matched.size() - 1; count > 0; --count) {
            const auto match = std::min(matched[count - 1], match_word(candidate.words[count], word));
            if (match != match_result::no && word.may_split()) {
                return {match, end};
            }
            matched[count] = std::max(matched[count], match);
            if (!may_be_value && !is_written_option(word)) {
                matched[count - 1] = match_result::no;
            }
        }
    }
    return {matched.back(), end};
}

/// Returns the best fit of any of the `wanted` words to any argument, or only to those that may split.
fit best_fit(std::span<const std::string> wanted, std::span<const argument> arguments, bool only_splitting = false) {
    auto best = fit::none;
    for (const auto& given : arguments) {
        for (const auto& text : wanted) {
            best = only_splitting && !given.may_split() ? best : std::max(best, given.fit_to(text));
        }
    }
    return best;
}

/// Doubt always counts against the command: it makes a restriction apply, and keeps a permission from applying.
match_result match_conditions(const rule& candidate, std::span<const argument> arguments) {
    const bool permits = candidate.verdict == verdict::allow;
    if (best_fit(candidate.without, arguments) >= (permits ? fit::unknown : fit::exact)) {
        return match_result::no;
    }
    auto match = match_result::yes;
    int met_by_single_words = 0;
    for (const auto& wanted : candidate.with) {
        const auto best = best_fit(wanted, arguments);
        if (best >= (permits ? fit::exact : fit::loose)) {
            continue;
        }
        // In `rm "$a" "$b"`, it would be far-fetched to take one word for "-r" and the other for "/".
        met_by_single_words += static_cast<int>(best_fit(wanted, arguments, true) == fit::none);
        if (best == fit::none || met_by_single_words > 1) {
            return match_result::no;
        }
        match = match_result::maybe;
    }
    return match;
}

} // namespace

bool is_system_program(std::string_view path) {
    constexpr std::array system_folders{"",           "/bin/",           "/sbin/",          "/usr/bin/",
                                        "/usr/sbin/", "/usr/local/bin/", "/usr/local/sbin/"};
    return std::ranges::count(system_folders, path.substr(0, path.size() - base_name(path).size())) != 0;
}

match_result match_rule(const rule& candidate, word_list words) {
    if (!names_program(candidate, words.front().text())) {
        return match_result::no;
    }
    // An option that the rule does not name could make an allowed command do anything, as `git -c` can.
    const auto [match, end] = candidate.is_prefix || candidate.verdict == verdict::allow
                                  ? match_first_words(candidate, words)
                                  : match_among_options(candidate, words);
    if (match == match_result::no || (candidate.with.empty() && candidate.without.empty())) {
        return match;
    }
    return std::min(match, match_conditions(candidate, read_arguments(words, end)));
}

} // namespace cofferdam::policy
