#pragma once

#include <string>
#include <string_view>

namespace cofferdam::policy {

/// A word of a shell command, as far as it is known before the command runs.
class shell_word {
public:
    shell_word() = default;
    explicit shell_word(std::string_view literal) : text_(literal) {}

    /// One that may become any words, or none.
    static shell_word anything();

    /// With quotes removed. Only a part of the word unless it is `known`.
    [[nodiscard]] const std::string& text() const { return text_; }
    [[nodiscard]] bool known() const { return pattern_.empty(); }
    [[nodiscard]] bool is(std::string_view literal) const { return known() && text_ == literal; }
    /// Whether it, or the first of the words that it becomes, could be `literal`.
    [[nodiscard]] bool may_be(const std::string& literal) const;
    /// The words after it may so move.
    [[nodiscard]] bool may_split() const { return splits_; }
    /// The text before the first expansion.
    [[nodiscard]] std::string_view known_start() const { return std::string_view{text_}.substr(0, known_size_); }

    void add_literal(char c);
    /// `*`, `?` or a bracket expression.
    void add_wildcard();
    /// Text that is not known; with `splits`, it may end the word and begin others.
    void add_unknown(bool splits);

private:
    void begin_pattern();

    std::string text_;
    std::string pattern_; ///< For fnmatch; empty while the word is known.
    std::size_t known_size_ = std::string::npos;
    bool splits_ = false;
    bool only_wildcards_ = true; ///< Those never match a slash.
    bool ended_ = false;         ///< What follows may be in another word.
};

} // namespace cofferdam::policy
