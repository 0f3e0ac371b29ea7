#include "policy/consultation.hpp"

#include "support/text.hpp"

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/co_spawn.hpp>

namespace cofferdam::policy {

std::shared_ptr<consultation> consultation::begin(const executor& strand, std::shared_ptr<gate> judge,
                                                  std::shared_ptr<const request> asked, shared_event wake) {
    auto self = std::make_shared<consultation>();
    asio::co_spawn(strand, ask(self, std::move(judge), std::move(asked), std::move(wake)),
                   asio::bind_cancellation_slot(self->signal_.slot(), [self](const std::exception_ptr&) {}));
    return self;
}

awaitable<void> consultation::ask(std::shared_ptr<consultation> self, std::shared_ptr<gate> judge,
                                  std::shared_ptr<const request> asked, shared_event wake) {
    try {
        self->answer_ = co_await judge->decide(*asked);
    } catch (const std::exception& thrown) {
        self->answer_ = decision::block("the policy gate failed: " + one_line(thrown.what()));
    } catch (...) {
        self->answer_ = decision::block("the policy gate failed");
    }
    wake->notify();
}

void consultation::abandon() {
    if (!answer_) {
        signal_.emit(asio::cancellation_type::terminal);
    }
}

} // namespace cofferdam::policy
