#pragma once

#include <cofferdam/rules.hpp>

#include <vector>

namespace cofferdam::policy {

struct rule {
    std::vector<std::vector<std::string>> prefix; ///< For each word, its alternatives. None is empty.
    policy::verdict verdict = verdict::block;
    std::string reason;
};

struct rules::book {
    std::vector<rule> rules;
    verdict by_default = verdict::block;
    verdict if_unclear = verdict::require_approval;
};

} // namespace cofferdam::policy
