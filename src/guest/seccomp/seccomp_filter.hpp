#pragma once

// Commands run under the guest's user id, which by default lets them change its limits and priorities. Later commands
// would inherit those, and a starved guest could not report.

#include <array>
#include <cstdint>

namespace cofferdam::guest {

/// Denies the calls that aim at PID 1, and kernel keyrings, which no namespace separates. Commands inherit it.
bool install_shield();

/// The guest's own inheritable settings. Comparing them catches any change that the filter does not prevent.
using process_settings = std::array<std::uint64_t, 64>;
process_settings read_process_settings();

/// Keeps the calling process, and all that it starts, from changing its tag; see process_tracker.hpp. It does not
/// allocate.
bool lock_tag();

} // namespace cofferdam::guest
