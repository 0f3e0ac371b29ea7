#include "policy/rule_index.hpp"

#include "policy/wrappers.hpp"

#include <algorithm>

namespace cofferdam::policy {

rule_index::key rule_index::key_of(std::size_t position, std::string_view word) {
    return {position, std::string{position == 0 ? base_name(word) : word}};
}

void rule_index::add(rule added) {
    const auto number = rules_.size();
    const auto& stored = rules_.emplace_back(std::move(added));
    const auto& programs = stored.words.front();
    const auto is_pattern = [](const std::string& name) { return name.find_first_of("*?[") != std::string::npos; };
    if (!stored.is_prefix && std::ranges::any_of(programs, is_pattern)) {
        with_program_pattern_.push_back(number);
        return;
    }
    for (const auto& program : programs) {
        by_program_[key_of(0, program)].push_back(number);
    }

    std::pair<std::size_t, std::size_t> rarest{SIZE_MAX, 0}; // The number of rules, and the position.
    const auto fixed_positions = stored.is_prefix ? stored.words.size() : 1;
    for (std::size_t position = 0; position < fixed_positions; ++position) {
        std::size_t count = 0;
        for (const auto& word : stored.words[position]) {
            count += by_word_[key_of(position, word)].size();
        }
        rarest = std::min(rarest, {count, position});
    }
    for (const auto& word : stored.words[rarest.second]) {
        by_word_[key_of(rarest.second, word)].push_back(number);
    }
    longest_prefix_ = std::max(longest_prefix_, fixed_positions);
}

std::vector<const rule*> rule_index::candidates(std::span<const shell_word> words) const {
    words = words.first(std::min(words.size(), longest_prefix_));
    const bool all_known = std::ranges::all_of(words, &shell_word::is_literal);
    const auto& table = all_known ? by_word_ : by_program_;
    auto numbers = with_program_pattern_;
    for (std::size_t position = 0; position < (all_known ? words.size() : 1); ++position) {
        if (const auto found = table.find(key_of(position, words[position].text())); found != table.end()) {
            numbers.insert(numbers.end(), found->second.begin(), found->second.end());
        }
    }
    std::ranges::sort(numbers);
    std::vector<const rule*> found(numbers.size());
    std::ranges::transform(numbers, found.begin(), [this](std::size_t number) { return &rules_[number]; });
    return found;
}

} // namespace cofferdam::policy
