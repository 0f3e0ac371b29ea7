#pragma once

#include <string_view>

namespace cofferdam::policy {

/// How the rules' reason begins when they cannot tell what a command would run. The tools add advice to such a refusal.
inline constexpr std::string_view cannot_judge_reason = "the rules cannot judge ";

} // namespace cofferdam::policy
