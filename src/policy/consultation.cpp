#include "policy/consultation.hpp"

#include "support/text.hpp"

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/co_spawn.hpp>

namespace cofferdam::policy {
namespace {

awaitable<decision> ask(std::shared_ptr<gate> judge, std::shared_ptr<const request> asked) {
    try {
        co_return co_await judge->decide(*asked);
    } catch (const std::exception& thrown) {
        co_return decision::block("the policy gate failed: " + one_line(thrown.what()));
    }
}

} // namespace

std::shared_ptr<consultation> consultation::begin(const executor& strand, std::shared_ptr<gate> judge,
                                                  std::shared_ptr<const request> asked, shared_event wake) {
    auto self = std::make_shared<consultation>();
    auto on_answer = [self, wake = std::move(wake)](const std::exception_ptr& thrown, decision given) {
        self->answer_ = thrown ? decision::block("the policy gate failed") : std::move(given);
        wake->notify();
    };
    asio::co_spawn(strand, ask(std::move(judge), std::move(asked)),
                   asio::bind_cancellation_slot(self->signal_.slot(), std::move(on_answer)));
    return self;
}

void consultation::abandon() {
    if (!answer_) {
        signal_.emit(asio::cancellation_type::terminal);
    }
}

} // namespace cofferdam::policy
