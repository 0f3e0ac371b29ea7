#pragma once

// Reads the container's user accounts, and changes a process's user.

#include "protocol/messages.hpp"

#include <functional>

namespace cofferdam::guest {

/// Reads /etc/passwd and /etc/group. Returns nothing if one is unreadable, is no regular file, or has over `max_bytes`.
///
/// A root command may have put anything at those paths, so this never blocks, and reads no pipe or device.
std::optional<account_files> read_account_files(std::size_t max_bytes = 4UL << 20U);

/// Returns the ids that commands get unless they name a user. They are the guest's own, unless `setup` has others.
user_ids command_ids(const protocol::setup& setup);

/// Changes the calling process to another user for good. Unless that is root, it loses its capabilities.
/// It does not allocate.
bool become_user(const user_ids& ids);

/// Calls `work` with the file permissions of the process `pid`, if the guest is root and has root's. Without the
/// capability to trace, that is what opens the process's files in /proc.
void with_access_to(pid_t pid, const std::function<void()>& work);

/// Calls `work` with the real user and group id of `ids`, which is what lets a process change the limits of that user's
/// processes. The effective ids stay root's. Returns false, with errno set, if the change or `work` fails.
bool with_real_user(const user_ids& ids, const std::function<bool()>& work);

} // namespace cofferdam::guest
