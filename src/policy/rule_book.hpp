#pragma once

#include <cofferdam/rules.hpp>

#include <vector>

namespace cofferdam::policy {

struct rule {
    std::vector<std::vector<std::string>> prefix; ///< For each word, its alternatives. None is empty.
    policy::verdict verdict = verdict::block;
    std::string reason;
};

} // namespace cofferdam::policy

struct cofferdam::detail::rule_book {
    std::vector<policy::rule> rules;
    policy::verdict by_default = policy::verdict::block;
    policy::verdict if_unclear = policy::verdict::require_approval;
};
