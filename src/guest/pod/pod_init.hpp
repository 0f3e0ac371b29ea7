#pragma once

#include <span>
#include <string>

namespace cofferdam::guest {

/// Does the work of a pod's init container, as the pod's user. It fills the guest's volume at `folders[0]`, and creates
/// the other folders, so that this user owns them. Returns an error message, or an empty string on success.
std::string pod_init(std::span<char* const> folders);

} // namespace cofferdam::guest
