#include "policy/consultation.hpp"

#include "base/text.hpp"

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/cancellation_signal.hpp>
#include <boost/asio/co_spawn.hpp>

namespace cofferdam::policy {
namespace {

struct consultation {
    asio::cancellation_signal signal;
    std::optional<decision> answer;
    clock::time_point answered;
};

awaitable<void> await_answer(std::shared_ptr<consultation> open, const char* whom, question ask, shared_event wake) {
    try {
        open->answer = co_await ask();
    } catch (const std::exception& thrown) {
        open->answer = decision::block(whom + (" failed: " + one_line(thrown.what())));
    } catch (...) {
        open->answer = decision::block(std::string{whom} + " failed");
    }
    open->answered = clock::now();
    wake->notify();
}

void begin(const operation& op, const std::shared_ptr<consultation>& open, const char* whom, question ask) {
    asio::co_spawn(op.strand(), await_answer(open, whom, std::move(ask), op.wake()),
                   asio::bind_cancellation_slot(open->signal.slot(), [open](const std::exception_ptr&) {}));
}

} // namespace

awaitable<decision> consult(operation& op, const char* whom, question ask, std::chrono::milliseconds patience) {
    op.throw_if_cancelled();
    const auto deadline = after(patience);
    const auto open = std::make_shared<consultation>();
    begin(op, open, whom, std::move(ask));
    while (!open->answer && !op.cancelled() && clock::now() < deadline) {
        co_await op.wake()->wait(deadline);
    }
    const bool in_time = open->answer && open->answered < deadline;
    if (!open->answer) {
        open->signal.emit(asio::cancellation_type::terminal);
    }
    op.throw_if_cancelled();
    co_return in_time ? *open->answer : decision::block(whom + (" did not answer within " + to_text(patience)));
}

} // namespace cofferdam::policy
