#pragma once

#include "protocol/messages.hpp"

#include <string_view>

namespace cofferdam::guest {

/// Checks the guest's own process against each `expect_` field that is set in `setup`. Returns a description of all the
/// hardening that the engine has not applied, or an empty string.
/// Call it before installing a seccomp filter, because that sets no_new_privs whatever the engine did.
std::string find_missing_hardening(const protocol::setup& setup, std::string_view mountinfo);

/// Whether the process is known to have no capabilities besides `granted`, which has a bit for each.
bool has_only_capabilities(std::uint64_t granted);

} // namespace cofferdam::guest
