#pragma once

// Declaring options whose values are parsed by our own rules.

#include "base/text.hpp"

#include <CLI/CLI.hpp>

#include <algorithm>
#include <ranges>

namespace cofferdam::cli {

using setter = std::function<void(const std::string&)>;

/// An option whose values reach `set` as they were typed.
inline CLI::Option* add(CLI::App& command, const std::string& name, const std::string& type, const std::string& help,
                        setter set) {
    auto on_values = [name, set = std::move(set)](const CLI::results_t& values) {
        try {
            std::ranges::for_each(values, set);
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
setter into(Target& target, Parse parse) {
    return [&target, parse = std::move(parse)](const std::string& text) { target = parse(text); };
}

template <class Target>
setter into(Target& target) {
    return [&target](const std::string& text) { target = text; };
}

template <class List>
setter onto(List& list) {
    return [&list](const std::string& text) { list.insert(list.end(), text); };
}

/// For NAME=VALUE.
inline setter onto(std::map<std::string, std::string>& pairs) {
    return [&pairs](const std::string& text) {
        const auto equals = text.find('=');
        if (equals == std::string::npos) {
            throw std::invalid_argument{quote(text) + " is not NAME=VALUE"};
        }
        pairs.insert_or_assign(text.substr(0, equals), text.substr(equals + 1));
    };
}

template <class Parse>
auto or_none(Parse parse) {
    return [parse](const std::string& text) { return text == "none" ? std::nullopt : std::optional{parse(text)}; };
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

/// An empty value is more likely an unset variable than a wish for the default, which could be no policy at all.
inline std::string not_empty(const std::string& text) {
    return !text.empty() ? text : throw std::invalid_argument{"must not be empty"};
}

} // namespace cofferdam::cli
