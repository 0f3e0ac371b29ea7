#include "service/tenant.hpp"

#include "base/metrics.hpp"

#include <boost/asio/post.hpp>
#include <boost/asio/use_awaitable.hpp>

namespace cofferdam::service {

awaitable<void> turn_queue::wait_for_turn() {
    permit turn{turns_};
    co_await wait_until(turn.changes, [&] { return turn.is_granted(); });
    const auto loop = co_await asio::this_coro::executor;
    co_await asio::post(loop, asio::use_awaitable);
}

void tenant_table::observe(const run_event& event) {
    const auto owner = by_name.find(event.tenant);
    if (event.type != run_event::kind::finished || owner == by_name.end()) {
        return;
    }
    auto& counted = owner->second.stats;
    ++counted.outcomes[event.outcome->status];
    counted.cpu_time += event.outcome->cpu;
    record(counted.queue_time, event.outcome->queued);
    record(counted.container_time, event.outcome->times.container);
    record(counted.total_time, event.outcome->times.total);
}

} // namespace cofferdam::service
