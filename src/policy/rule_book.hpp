#pragma once

#include "policy/rule_index.hpp"

/// The parsed contents of a policy file.
struct cofferdam::detail::rule_book {
    policy::rule_index rules;
    policy::verdict default_verdict = policy::verdict::block;
    policy::verdict unclear_verdict = policy::verdict::require_approval;
    /// Whether substitutions, `find`, a program in an unknown folder and the newer wrappers are judged by what is
    /// written in them. A file of version 1 expects the first three to be unclear, and the wrappers to be plain
    /// programs.
    bool looks_inside = false;
    std::vector<std::string> warnings;
};
