#pragma once

#include <string>
#include <string_view>

namespace cofferdam::policy {

/// A word of a shell command, as far as it is known before the command runs.
class shell_word {
public:
    shell_word() = default;
    explicit shell_word(std::string_view literal) : text_(literal) {}

    /// Returns a word that may expand to any words, or to none.
    static shell_word any_words();
    /// The same, but none of the words is an option.
    static shell_word any_operands();

    /// Returns the text with quotes removed. Unless `is_literal()`, the text is only a part of the word.
    [[nodiscard]] const std::string& text() const { return text_; }
    /// Returns true if the word has no expansions or wildcards, so that its whole text is known.
    [[nodiscard]] bool is_literal() const { return pattern_.empty(); }
    [[nodiscard]] bool equals(std::string_view literal) const { return is_literal() && text_ == literal; }
    /// Returns true if this word, or the first word that it expands to, could equal `literal`.
    [[nodiscard]] bool may_equal(const std::string& literal) const;
    /// Returns true if the word may expand to several words or to none, which shifts the words after it.
    [[nodiscard]] bool may_split() const { return may_split_; }
    /// Returns the text before the first expansion.
    [[nodiscard]] std::string_view literal_prefix() const {
        return std::string_view{text_}.substr(0, literal_prefix_size_);
    }

    /// Returns the text after the last expansion.
    [[nodiscard]] std::string_view literal_suffix() const {
        return std::string_view{text_}.substr(literal_suffix_start_);
    }
    /// Returns true if the word is literal but for wildcards.
    [[nodiscard]] bool has_only_wildcards() const { return only_wildcards_; }
    /// Returns true if the text that is not known could make the word an option.
    [[nodiscard]] bool may_be_option() const { return !only_wildcards_ && !is_operand_; }
    /// Returns a word that is not literal as an fnmatch pattern, with a star for each wildcard and each unknown text.
    [[nodiscard]] std::string pattern() const;

    void add_literal(char c);
    /// Appends a wildcard: `*`, `?` or a bracket expression.
    void add_wildcard();
    /// Appends text that is not known until the command runs. If `splits`, it may end this word and begin others.
    void add_unknown(bool splits);

private:
    void add_star_to_pattern();

    std::string text_;
    std::string pattern_; ///< The word as an fnmatch pattern. It is empty while the word is literal.
    std::size_t literal_prefix_size_ = std::string::npos;
    std::size_t literal_suffix_start_ = 0;
    bool may_split_ = false;
    bool is_operand_ = false;
    bool only_wildcards_ = true; ///< All unknown parts are wildcards, which never match a slash.
    bool pattern_ended_ = false; ///< Later text may belong to another word, so the pattern omits it.
};

} // namespace cofferdam::policy
