#pragma once

#include <string_view>

namespace cofferdam {

/// Where every engine mounts the guest's program, read-only.
inline constexpr std::string_view guest_folder = "/.cofferdam";

} // namespace cofferdam
