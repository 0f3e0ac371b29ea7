#pragma once

// Reads the container's user accounts, and changes a process's user.

#include "posix/accounts.hpp"

#include <sys/types.h>

namespace cofferdam::guest {

/// Reads /etc/passwd and /etc/group. Returns nothing if one is unreadable, is no regular file, or has over `max_bytes`.
///
/// A root command may have put anything at those paths, so this never blocks, and reads no pipe or device.
std::optional<account_files> read_account_files(std::size_t max_bytes = 4UL << 20U);

/// Returns the ids of the guest's own process.
user_ids own_ids();

/// Changes the calling process to another user for good. Unless that is root, it loses its capabilities.
/// It does not allocate.
bool become_user(const user_ids& ids);

} // namespace cofferdam::guest
