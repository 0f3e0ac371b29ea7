#include "engine/prober.hpp"

#include "base/text.hpp"

#include <system_error>

namespace cofferdam {

awaitable<engine_info> prober::ask(operation& op) {
    if (clock::now() >= good_until_) {
        op.throw_if_cancelled();
        if (!std::exchange(busy_, true)) {
            spawn(strand_, probe(shared_from_this()));
        }
        for (const auto before = answers_; answers_ == before;) {
            watchers_.add(op.wake());
            co_await op.pause();
        }
    }
    co_return answer_;
}

bool prober::finds_no_engine() const {
    return !ever_answered_ && !contains(answer_.error, std::generic_category().message(EMFILE));
}

awaitable<void> prober::probe(std::shared_ptr<prober> self) {
    try {
        self->answer_ = co_await self->engine_->probe();
        self->good_until_ = clock::time_point::max();
        self->ever_answered_ = true;
    } catch (const std::exception& thrown) {
        self->answer_ = {};
        self->answer_.error = thrown.what();
        self->good_until_ = after(std::chrono::seconds{2});
    }
    ++self->answers_;
    self->busy_ = false;
    self->watchers_.notify();
}

} // namespace cofferdam
