#pragma once

#include "base/operation.hpp"

#include <cofferdam/policy.hpp>

namespace cofferdam::policy {

/// Calls a gate or an approver. The function object is kept until its coroutine has ended.
using decision_source = std::function<awaitable<decision>()>;

/// Gets a decision from the user's code, which runs apart from the run so that the run can end without its help.
/// If that code throws or takes longer than `timeout`, the decision is a block that names it as `source_name`.
/// Throws if `op` is cancelled.
///
/// It does not suspend unless the user's code does, so that no other run is admitted in between.
awaitable<decision> decide_within(operation& op, const char* source_name, decision_source source,
                                  std::chrono::milliseconds timeout);

} // namespace cofferdam::policy
