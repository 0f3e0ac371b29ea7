#pragma once

#include "service/tenant.hpp"

#include <cofferdam/runner.hpp>

namespace cofferdam::service {

/// Grants `tenant::code_slots` beyond their number while this machine has idle cores. So programs that sleep, or that
/// run on another machine, do not keep others waiting.
class spare_cores {
public:
    explicit spare_cores(runner& commands) : runner_(commands) {}

    /// Has the tenant's waiting programs get spare cores, until none is left waiting.
    void offer_to(tenant& owner);

private:
    awaitable<void> watch();

    runner& runner_;
    std::set<tenant*> waiting_;
};

} // namespace cofferdam::service
