#pragma once

// Keeps one run's bytes from staying in the guest's memory. This file also replaces `operator delete` with one that
// erases what it frees.

namespace cofferdam::guest {

/// Erases the part of the stack that the caller's earlier calls have used.
void erase_stack();

} // namespace cofferdam::guest
