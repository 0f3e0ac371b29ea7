#include "policy/argument.hpp"

#include "policy/wrappers.hpp"

#include <climits>
#include <filesystem>

#include <fnmatch.h>

namespace cofferdam::policy {
namespace {

constexpr std::string_view option_letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

bool is_every_name(std::string_view pattern) {
    return pattern == "*" || pattern == "**" || pattern == "*.*";
}

/// Returns true if `text` is a group of short options, such as `-rvf`, with `letter` among them.
bool has_short_option(std::string_view text, char letter) {
    const auto letters = text.substr(1, text.find_first_not_of(option_letters, 1) - 1);
    return letters.find(letter) != std::string_view::npos;
}

} // namespace

bool is_written_option(const shell_word& word) {
    return word.literal_prefix().starts_with('-') && !word.equals("-");
}

std::string normal_path(const std::string& path) {
    auto normal = std::filesystem::path{path}.lexically_normal().native();
    if (normal.size() > 1 && normal.ends_with('/')) {
        normal.pop_back();
    }
    return normal;
}

argument::argument(const shell_word& word, bool after_dashes) : word_(&word), after_dashes_(after_dashes) {
    if ((!after_dashes && is_written_option(word)) || word.text().size() > PATH_MAX) {
        return;
    }
    if (word.is_literal()) {
        paths_.push_back(normal_path(word.text()));
        return;
    }
    paths_.push_back(normal_path(word.pattern()));
    while (is_every_name(base_name(paths_.back())) || base_name(paths_.back()) == ".*") {
        const auto& path = paths_.back();
        paths_.push_back(normal_path(path.substr(0, path.rfind('/') + 1) + '.'));
    }
}

fit argument::fit_to(const std::string& wanted) const {
    return wanted.starts_with('-') ? fit_to_option(wanted) : fit_to_operand(wanted);
}

fit argument::fit_to_option(const std::string& wanted) const {
    if (after_dashes_) {
        return fit::none;
    }
    if (is_written_option(*word_)) {
        const auto text = word_->literal_prefix();
        if (word_->equals(wanted)) {
            return fit::exact;
        }
        if (wanted.size() == 2 && has_short_option(text, wanted.back())) {
            // In a longer word the letter may be part of a value, as the n of `-enode_modules` is.
            return text.size() <= 6 && text.find_first_not_of(option_letters, 1) == std::string_view::npos ? fit::exact
                                                                                                           : fit::loose;
        }
        const auto name = text.substr(0, text.find('='));
        const bool wants_value = wanted.find('=') != std::string::npos;
        if (name.size() > 2 && name.starts_with("--") && wanted.starts_with(wants_value ? text : name)) {
            return fit::loose;
        }
    }
    return word_->may_be_option() && word_->may_equal(wanted) ? fit::unknown : fit::none;
}

fit argument::fit_to_operand(const std::string& wanted) const {
    const bool known = word_->has_only_wildcards();
    for (const auto& path : paths_) {
        const bool covered = ::fnmatch(wanted.c_str(), path.c_str(), 0) == 0;
        if (word_->is_literal()) {
            return covered ? fit::exact : fit::none;
        }
        // A lone wildcard stands for its folder, and not for each name that might be in it.
        if (covered || (!(known && is_every_name(base_name(path))) &&
                        ::fnmatch(path.c_str(), wanted.c_str(), known ? FNM_PATHNAME | FNM_PERIOD : 0) == 0)) {
            return known ? fit::loose : fit::unknown;
        }
    }
    return fit::none;
}

std::vector<argument> read_arguments(std::span<const shell_word> words, std::size_t start) {
    std::vector<argument> arguments;
    bool after_dashes = false;
    for (std::size_t i = 1; i < words.size(); ++i) {
        if (i >= start || is_written_option(words[i])) {
            arguments.emplace_back(words[i], after_dashes);
            after_dashes = after_dashes || (i >= start && words[i].equals("--"));
        }
    }
    return arguments;
}

} // namespace cofferdam::policy
