#pragma once

#include "base/async.hpp"

#include <functional>

namespace cofferdam {

// These use a few threads that belong to the execution context, made on first use and joined when it is destroyed.

/// Work that may take seconds has threads of its own, so that it holds nothing brief up.
enum class effort { brief, bulk, lookup };

/// Makes now the threads and descriptors that timers need, so that a process that has run out of those later on can
/// still wait, and report. Throws if it cannot.
void prepare_context(const executor& strand);

/// Runs `work`, which may block, off the loop. Rethrows what it throws.
awaitable<void> offload(std::function<void()> work, effort kind = effort::brief);

/// Posts `action` to `strand` after `delay`. Unlike a timer on the strand, it does not keep the context running.
void post_later(const executor& strand, clock::duration delay, std::function<void()> action);

} // namespace cofferdam
