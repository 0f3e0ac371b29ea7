#pragma once

#include "policy/rule.hpp"

namespace cofferdam::policy {

/// Returns why the rule will probably not match what its author meant, or an empty string.
std::string find_dead_word(const rule& checked);

} // namespace cofferdam::policy
