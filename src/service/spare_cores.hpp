#pragma once

#include "service/semaphore.hpp"

#include <set>

namespace cofferdam::service {

/// Grants permits beyond their semaphores' capacity while this machine has idle cores. So programs that sleep, or that
/// run on another machine, do not keep others waiting.
class spare_cores {
public:
    /// Has the waiters of `slots`, which must outlive this object, get spare cores until none is left waiting.
    void offer_to(semaphore& slots, const executor& loop);

private:
    awaitable<void> watch();

    std::set<semaphore*> waiting_;
};

} // namespace cofferdam::service
