#pragma once

// Work that runs off the event loop. It uses a few threads that belong to the execution context, which are created on
// first use and joined when the context is destroyed.

#include "base/async.hpp"

#include <functional>

namespace cofferdam {

/// Selects the threads for `offload`. Bulk work may take seconds, so it has its own threads and delays no brief work.
enum class effort { brief, bulk };

/// Creates the threads and descriptors that timers need, so that a process that later runs out of them can still wait
/// and report errors. Throws if they cannot be created.
void prepare_context(const executor& strand);

/// Runs `work`, which may block, on a background thread, and rethrows what it throws.
/// The context's destructor waits for `work`, so it must not depend on a remote party.
awaitable<void> offload(std::function<void()> work, effort kind = effort::brief);

/// Posts `action` to `strand` after `delay`. Unlike a timer on the strand, it does not keep the context running.
void post_later(const executor& strand, clock::duration delay, std::function<void()> action);

/// Calls `start_threads` with all signals blocked. The threads that it starts inherit that mask, so they never receive
/// a signal that is meant for the application's own threads.
void with_signals_blocked(const std::function<void()>& start_threads);

} // namespace cofferdam
