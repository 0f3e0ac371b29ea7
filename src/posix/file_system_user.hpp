#pragma once

#include <cstdint>
#include <functional>

namespace cofferdam {

/// Runs `work` with the file system rights of another user and group, on this thread only.
/// Unless the process is root's, `work` runs with the process's own rights, which are no greater.
/// Throws `std::runtime_error` if the rights cannot be taken, and what `work` throws.
void as_file_system_user(std::uint32_t uid, std::uint32_t gid, const std::function<void()>& work);

} // namespace cofferdam
