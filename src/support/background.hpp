#pragma once

#include "support/asio.hpp"

#include <functional>

namespace cofferdam {

// These use two threads that belong to the execution context, made on first use and joined when it is destroyed.

/// Runs `work`, which may block, off the loop. Rethrows what it throws.
awaitable<void> offload(std::function<void()> work);

/// Posts `action` to `strand` after `delay`. Unlike a timer on the strand, it does not keep the context running.
void post_later(const executor& strand, clock::duration delay, std::function<void()> action);

} // namespace cofferdam
