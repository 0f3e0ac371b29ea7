#include "policy/find_filter.hpp"

#include <locale>
#include <utility>

namespace cofferdam::policy {
namespace {

/// With more folders or patterns than this, the files count as unknown.
constexpr std::size_t max_find_patterns = 32;
/// So do those under a longer folder or pattern.
constexpr std::size_t max_find_word_size = 256;

void add_found(std::vector<shell_word>& list, const std::vector<shell_word>& more) {
    list.insert(list.end(), more.begin(), more.end());
    if (list.size() > max_find_patterns) {
        list = {shell_word::any_operands()};
    }
}

shell_word inside(shell_word folder) {
    folder.add_literal('/');
    return folder;
}

} // namespace

find_filter::find_filter(std::span<const shell_word> arguments) {
    for (const auto& word : arguments) {
        if (word.equals("-H") || word.equals("-L") || word.equals("-P")) {
            continue;
        }
        if (word.literal_prefix().starts_with('-') || word.equals("(") || word.equals("!")) {
            break;
        }
        folders_.push_back(word.text().size() <= max_find_word_size ? word : shell_word::any_operands());
    }
    if (folders_.empty()) {
        folders_.emplace_back(".");
    } else if (folders_.size() > max_find_patterns) {
        folders_ = {shell_word::any_operands()};
    }
}

void find_filter::add_pattern(shell_word prefix, const shell_word& pattern, bool any_case) {
    if (patterns_.size() > max_find_patterns || pattern.text().size() > max_find_word_size) {
        may_pass_any_ = true;
        return;
    }
    for (const char c : pattern.literal_prefix()) {
        if (c == '[') {
            prefix.add_wildcard();
            break;
        }
        c == '*' || c == '?' ? prefix.add_wildcard()
                             : prefix.add_literal(any_case ? std::tolower(c, std::locale::classic()) : c);
    }
    if (!pattern.is_literal()) {
        prefix.add_unknown(false);
    }
    patterns_.push_back(std::move(prefix));
}

void find_filter::read(const shell_word& word, const shell_word* following) {
    const bool negated = std::exchange(negates_next_, false) || negated_parentheses_ > 0;
    const bool tests_name = following != nullptr && (word.equals("-name") || word.equals("-iname"));
    const bool tests_path = following != nullptr && (word.equals("-path") || word.equals("-wholename"));
    const bool narrows = !negated && (tests_name || tests_path || word.equals("-empty"));
    if (std::exchange(begins_alternative_, false) && !narrows) {
        may_pass_any_ = true;
    }
    filtered_ = filtered_ || narrows;

    if (narrows && tests_name) {
        for (const auto& folder : folders_) {
            add_pattern(inside(folder), *following, word.equals("-iname"));
        }
    } else if (narrows && tests_path) {
        add_pattern({}, *following, false);
    } else if (word.equals("-print") || word.equals("-print0")) {
        add_found(printed_ ? *printed_ : printed_.emplace(), files());
    } else {
        read_operator(word, negated);
    }
}

void find_filter::read_operator(const shell_word& word, bool negated) {
    if (word.equals("!") || word.equals("-not")) {
        negates_next_ = true;
    } else if (word.equals("(")) {
        ++open_parentheses_;
        negated_parentheses_ += static_cast<int>(negated);
    } else if (word.equals(")")) {
        --open_parentheses_;
        negated_parentheses_ -= static_cast<int>(negated_parentheses_ > 0);
    } else if (word.equals("-o") || word.equals("-or") || word.equals(",")) {
        if (open_parentheses_ <= 0) {
            add_found(earlier_alternatives_, files());
            patterns_.clear();
            filtered_ = may_pass_any_ = false;
        } else if (!negated) {
            may_pass_any_ = may_pass_any_ || !filtered_;
            begins_alternative_ = true;
        }
    }
}

std::vector<shell_word> find_filter::files() const {
    if (filtered_ && !may_pass_any_) {
        return patterns_;
    }
    std::vector<shell_word> everything;
    for (const auto& folder : folders_) {
        everything.emplace_back(inside(folder)).add_wildcard();
    }
    return everything;
}

std::vector<shell_word> find_filter::printed() const {
    auto all = earlier_alternatives_;
    add_found(all, files());
    return printed_.value_or(all);
}

} // namespace cofferdam::policy
