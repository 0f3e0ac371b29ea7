#include "policy/shell_word.hpp"

#include <fnmatch.h>

namespace cofferdam::policy {
namespace {

/// A longer pattern is assumed to match anything, so that matching is always quick.
constexpr std::size_t max_pattern_size = 256;

} // namespace

shell_word shell_word::any_words() {
    shell_word word;
    word.add_unknown(true);
    return word;
}

bool shell_word::may_equal(const std::string& literal) const {
    if (is_literal()) {
        return text_ == literal;
    }
    return pattern_.size() > max_pattern_size ||
           ::fnmatch(pattern_.c_str(), literal.c_str(), only_wildcards_ ? FNM_PATHNAME : 0) == 0;
}

void shell_word::add_literal(char c) {
    text_ += c;
    if (!is_literal() && !pattern_ended_) {
        pattern_.append({'\\', c});
    }
}

void shell_word::add_star_to_pattern() {
    if (is_literal()) {
        literal_prefix_size_ = text_.size();
        for (const char c : text_) {
            pattern_.append({'\\', c});
        }
    }
    if (!pattern_ended_) {
        pattern_ += '*';
    }
}

void shell_word::add_wildcard() {
    add_star_to_pattern();
    may_split_ = true;
}

void shell_word::add_unknown(bool splits) {
    add_star_to_pattern();
    only_wildcards_ = false;
    may_split_ = may_split_ || splits;
    pattern_ended_ = pattern_ended_ || splits;
}

} // namespace cofferdam::policy
