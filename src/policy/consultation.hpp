#pragma once

#include "base/operation.hpp"

#include <cofferdam/policy.hpp>

namespace cofferdam::policy {

/// It is kept until its coroutine has ended.
using question = std::function<awaitable<decision>()>;

/// Asks the user's code, apart from the run, which can so leave without that code's help. If it throws or takes longer
/// than `patience`, the answer is a block that names `whom`. Throws if `op` is cancelled.
///
/// It does not suspend unless the question does, so that nobody is admitted in between.
awaitable<decision> consult(operation& op, const char* whom, question ask, std::chrono::milliseconds patience);

} // namespace cofferdam::policy
