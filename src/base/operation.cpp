#include "base/operation.hpp"

namespace cofferdam {

void operation::throw_if_cancelled() const {
    if (cancelled()) {
        throw failure{asio::error::operation_aborted, "cancelled"};
    }
}

awaitable<bool> operation::wait_until(notifier& source, condition done, clock::time_point deadline) {
    bool holds = false;
    const auto over = [&] {
        holds = done();
        return holds || cancelled();
    };
    co_await cofferdam::wait_until(changes_, source, over, deadline);
    if (!holds) {
        throw_if_cancelled();
    }
    co_return holds;
}

void connect_cancellation(asio::cancellation_slot slot, const shared_operation& op) {
    if (!slot.is_connected()) {
        return;
    }
    // The caller's signal may outlive the execution context, so the slot holds neither the operation nor an executor.
    slot.assign([weak = std::weak_ptr{op}](asio::cancellation_type level) {
        if (auto alive = weak.lock()) {
            const auto strand = alive->strand();
            asio::post(strand, [alive = std::move(alive), level] { alive->cancel(level); });
        }
    });
}

} // namespace cofferdam
