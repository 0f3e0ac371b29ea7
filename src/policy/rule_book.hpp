#pragma once

#include <cofferdam/rules.hpp>

#include <vector>

namespace cofferdam::policy {

/// Gives a verdict on every command that starts with a prefix.
struct rule {
    /// The accepted alternatives for each leading word of a command. No list is empty.
    std::vector<std::vector<std::string>> prefix;
    policy::verdict verdict = verdict::block;
    std::string reason;
};

} // namespace cofferdam::policy

/// The parsed contents of a policy file.
struct cofferdam::detail::rule_book {
    std::vector<policy::rule> rules;
    policy::verdict default_verdict = policy::verdict::block;
    policy::verdict unclear_verdict = policy::verdict::require_approval;
};
