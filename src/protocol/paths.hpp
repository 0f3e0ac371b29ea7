#pragma once

#include <string_view>

namespace cofferdam {

/// Where every engine mounts the guest's program, read-only.
inline constexpr std::string_view guest_folder = "/.cofferdam";

inline constexpr std::string_view home_folder = "/home/agent";

/// Where a snapshot has its home folder, as a stream of nodes. At its own path, a scratch mount would hide it.
inline constexpr std::string_view saved_home_file = "/.cofferdam-home";

} // namespace cofferdam
