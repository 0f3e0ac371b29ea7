#pragma once

// The seccomp filters that protect the guest and its process tags from commands.

namespace cofferdam::guest {

/// Denies the system calls that change the limits or priorities of PID 1. Commands run under the guest's user id, which
/// by default allows those calls; later commands would inherit the change, and a starved guest could not report.
/// It also denies kernel keyrings, which no namespace separates. Commands inherit the filter.
///
/// With `ignores_core_limit`, a call that sets the size limit of core dumps succeeds and changes nothing.
bool install_seccomp_filter(bool ignores_core_limit);

/// For clean isolation, denies the system calls that make kernel state which could outlive a run, and which a reset
/// does not verify. Commands inherit the filter.
bool install_clean_filter();

/// Prevents the calling process and its descendants from changing their tag; see process_tracker.hpp.
/// It does not allocate.
bool lock_tag();

} // namespace cofferdam::guest
