#pragma once

#include "protocol/messages.hpp"

#include <cofferdam/result.hpp>

namespace cofferdam {

/// Why the host asked for a command to be stopped.
enum class stop_reason { none, timeout, cancellation, overflow };

/// Fills in how the command ended, and its accounts. A command that ended before a stop reached it keeps its own end.
void record_outcome(result& outcome, const protocol::finished& report, stop_reason reason);

void add_warning(result& outcome, std::string_view warning);

} // namespace cofferdam
