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

shell_word shell_word::any_operands() {
    auto word = any_words();
    word.is_operand_ = true;
    return word;
}

std::string shell_word::pattern() const {
    if (pattern_.size() > max_pattern_size) {
        return "*";
    }
    std::string plain;
    for (std::size_t i = 0; i < pattern_.size(); ++i) {
        const bool is_escaped = pattern_[i] == '\\';
        i += is_escaped ? 1 : 0;
        // Only the escapes that are needed stay, so that slashes and dots can be seen.
        if (is_escaped && std::string_view{"*?[\\"}.find(pattern_[i]) != std::string_view::npos) {
            plain += '\\';
        }
        plain += pattern_[i];
    }
    return plain;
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
    literal_suffix_start_ = text_.size();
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
