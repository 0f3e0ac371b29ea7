#include "policy/shell_word.hpp"

#include <fnmatch.h>

namespace cofferdam::policy {
namespace {

/// Beyond it a pattern matches anything, so that matching is always quick.
constexpr std::size_t longest_pattern = 256;

} // namespace

shell_word shell_word::anything() {
    shell_word word;
    word.add_unknown(true);
    return word;
}

bool shell_word::may_be(const std::string& literal) const {
    if (known()) {
        return text_ == literal;
    }
    return pattern_.size() > longest_pattern ||
           ::fnmatch(pattern_.c_str(), literal.c_str(), only_wildcards_ ? FNM_PATHNAME : 0) == 0;
}

void shell_word::add_literal(char c) {
    text_ += c;
    if (!known() && !ended_) {
        pattern_.append({'\\', c});
    }
}

void shell_word::begin_pattern() {
    if (known()) {
        known_size_ = text_.size();
        for (const char c : text_) {
            pattern_.append({'\\', c});
        }
    }
    if (!ended_) {
        pattern_ += '*';
    }
}

void shell_word::add_wildcard() {
    begin_pattern();
    splits_ = true;
}

void shell_word::add_unknown(bool splits) {
    begin_pattern();
    only_wildcards_ = false;
    splits_ = splits_ || splits;
    ended_ = ended_ || splits;
}

} // namespace cofferdam::policy
