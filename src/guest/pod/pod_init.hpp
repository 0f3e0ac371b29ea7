#pragma once

#include <span>
#include <string>

namespace cofferdam::guest {

/// The work of a pod's first container, as the pod's user: fills the guest's volume at `folders[0]`, and makes the
/// other folders, which are then that user's own. Gives what went wrong, or nothing.
std::string furnish(std::span<char* const> folders);

} // namespace cofferdam::guest
