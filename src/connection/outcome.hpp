#pragma once

#include "protocol/messages.hpp"

#include <cofferdam/result.hpp>

namespace cofferdam {

/// Why the host asked for a command to be stopped.
enum class stop_reason { none, timeout, cancellation, overflow };

/// Fills in how the job ended and what it used. A job that ended before a stop reached it keeps its own status.
/// `passed` is a limit that the job has exceeded, whether or not it was stopped for that.
void record_outcome(result& outcome, const protocol::finished& report, stop_reason reason,
                    std::optional<limit_kind> passed = {});

void record_usage(result& outcome, const protocol::progress& used);
/// Converts a figure of the guest's, however large.
std::chrono::microseconds to_duration(std::uint64_t microseconds);

/// What to say when a write has found no space.
inline constexpr std::string_view scratch_hint =
    "/tmp, the home folder and a workspace that is no folder of the host are in memory, and scratch_size sets the size "
    "of each; a copied workspace has the size that the memory limit leaves";

/// Adds to the warnings of `outcome`, unless the text is empty.
void add_warning(result& outcome, run_warning warning);
void add_warning(result& outcome, warning_code code, std::string_view text);
void add_warnings(result& outcome, std::vector<run_warning> warnings);

} // namespace cofferdam
