#pragma once

#include <cstdint>

namespace cofferdam::guest {

/// Allows only the system calls that Docker's default profile does, for a container whose engine has no profile.
/// `capabilities` has a bit for each that the container has. Returns false, with errno set, on failure.
///
/// A runtime would compile such a profile anew for each container, which takes longer than the rest of the start.
bool install_allow_list(std::uint64_t capabilities);

} // namespace cofferdam::guest
