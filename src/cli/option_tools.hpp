#pragma once

// Helpers that declare CLI11 options whose values are parsed by this program's rules instead of CLI11's.
// CLI11 is slow to compile, so only the files that declare options include this one.

#include "base/text.hpp"
#include "base/units.hpp"

#include <CLI/CLI.hpp>

#include <algorithm>
#include <ranges>

namespace cofferdam::cli {

using setter = std::function<void(const std::string&)>;

/// Declares an option whose values reach `set` exactly as they were typed.
inline CLI::Option* add_option(CLI::App& command, const std::string& name, const std::string& type,
                               const std::string& help, setter set) {
    auto on_values = [name, set = std::move(set)](const CLI::results_t& values) {
        try {
            std::ranges::for_each(values, std::cref(set));
        } catch (const std::invalid_argument& thrown) {
            throw CLI::ValidationError{name, thrown.what()};
        }
        return true;
    };
    return command.add_option(name, std::move(on_values), help)
        ->type_name(type)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

template <class Target, class Parse>
setter assign_to(Target& target, Parse parse) {
    return [&target, parse = std::move(parse)](const std::string& text) { target = parse(text); };
}

template <class Target>
setter assign_to(Target& target) {
    return [&target](const std::string& text) { target = text; };
}

template <class List>
setter append_to(List& list) {
    return [&list](const std::string& text) { list.insert(list.end(), text); };
}

inline std::pair<std::string, std::string> split_assignment(const std::string& text) {
    const auto equals = text.find('=');
    if (equals == std::string::npos) {
        throw std::invalid_argument{quote(text) + " is not NAME=VALUE"};
    }
    return {text.substr(0, equals), text.substr(equals + 1)};
}

inline setter append_to(std::map<std::string, std::string>& pairs) {
    return [&pairs](const std::string& text) {
        const auto [name, value] = split_assignment(text);
        pairs[name] = value;
    };
}

template <class Value>
auto one_of(std::map<std::string, Value> choices) {
    return [choices = std::move(choices)](const std::string& text) {
        if (const auto found = choices.find(text); found != choices.end()) {
            return found->second;
        }
        throw std::invalid_argument{quote(text) + " is not one of " + join(std::views::keys(choices))};
    };
}

inline std::uint64_t parse_positive(const std::string& text) {
    const auto count = parse_count(text);
    return count > 0 ? count : throw std::invalid_argument{"must be at least 1"};
}

/// Rejects an empty value. It is more likely an unset variable than a wish for the default, which may be no policy.
inline std::string not_empty(const std::string& text) {
    return !text.empty() ? text : throw std::invalid_argument{"must not be empty"};
}

} // namespace cofferdam::cli
