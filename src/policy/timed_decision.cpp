#include "policy/timed_decision.hpp"

#include "base/text.hpp"

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/cancellation_signal.hpp>
#include <boost/asio/co_spawn.hpp>

namespace cofferdam::policy {
namespace {

struct pending_decision {
    asio::cancellation_signal cancellation;
    std::optional<decision> answer;
    clock::time_point answer_time;
    notifier changes;
};

awaitable<void> collect_decision(std::shared_ptr<pending_decision> pending, const char* source_name,
                                 decision_source source) {
    try {
        pending->answer = co_await source();
    } catch (const std::exception& thrown) {
        pending->answer = decision::block(source_name + (" failed: " + one_line(thrown.what())));
    } catch (...) {
        pending->answer = decision::block(std::string{source_name} + " failed");
    }
    pending->answer_time = clock::now();
    pending->changes.notify();
}

void start_decision(const operation& op, const std::shared_ptr<pending_decision>& pending, const char* source_name,
                    decision_source source) {
    asio::co_spawn(op.strand(), collect_decision(pending, source_name, std::move(source)),
                   asio::bind_cancellation_slot(pending->cancellation.slot(), [pending](const std::exception_ptr&) {}));
}

} // namespace

awaitable<decision> decide_within(operation& op, const char* source_name, decision_source source,
                                  std::chrono::milliseconds timeout) {
    op.throw_if_cancelled();
    const auto deadline = after(timeout);
    const auto pending = std::make_shared<pending_decision>();
    start_decision(op, pending, source_name, std::move(source));
    co_await wait_until(op.changes(), pending->changes, [&] { return pending->answer || op.cancelled(); }, deadline);

    const bool in_time = pending->answer && pending->answer_time < deadline;
    if (!pending->answer) {
        pending->cancellation.emit(asio::cancellation_type::terminal);
    }
    op.throw_if_cancelled();
    co_return in_time ? *pending->answer
                      : decision::block(source_name + (" did not answer within " + to_text(timeout)));
}

} // namespace cofferdam::policy
