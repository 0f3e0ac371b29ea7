#include "engine/prober.hpp"

namespace cofferdam {

awaitable<engine_info> prober::info(operation& op) {
    if (clock::now() >= valid_until_) {
        op.throw_if_cancelled();
        if (!busy_) {
            const auto self = shared_from_this();
            spawn(strand_, probe(self),
                  [self](const failure& error) { self->record_failure(error.what(), probe_fault::other); });
            busy_ = true;
        }
        const auto finished_before = finished_probes_;
        co_await op.wait_until(changes_, [this, finished_before] { return finished_probes_ != finished_before; });
    }
    co_return answer_;
}

awaitable<void> prober::probe(std::shared_ptr<prober> self) {
    // A failure fails every run for a while, so the first one in a row is tried again.
    for (bool last_try = !self->answer_.error.empty();; last_try = true) {
        try {
            auto answer = co_await self->engine_->probe();
            self->engine_seen_ = true;
            self->finish_probe(std::move(answer), never);
            co_return;
        } catch (const probe_failure& error) {
            self->engine_seen_ = self->engine_seen_ || error.fault() == probe_fault::slow;
            if (last_try) {
                self->record_failure(error.what(), error.fault());
                co_return;
            }
        }
        co_await sleep_for(std::chrono::milliseconds{200});
    }
}

void prober::record_failure(const std::string& message, probe_fault fault) {
    engine_info answer;
    answer.error = message;
    fault_ = fault;
    finish_probe(std::move(answer), after(std::chrono::seconds{2}));
}

void prober::finish_probe(engine_info answer, clock::time_point valid_until) {
    answer_ = std::move(answer);
    valid_until_ = valid_until;
    ++finished_probes_;
    busy_ = false;
    changes_.notify();
}

} // namespace cofferdam
