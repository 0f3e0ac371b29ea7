#include "engine/prober.hpp"

namespace cofferdam {

awaitable<engine_info> prober::info(operation& op) {
    if (clock::now() >= valid_until_) {
        op.throw_if_cancelled();
        if (!busy_) {
            const auto self = shared_from_this();
            spawn(strand_, probe(self), [self](const failure& error) { self->record_failure(error.what(), false); });
            busy_ = true;
        }
        const auto finished_before = finished_probes_;
        co_await op.wait_until(changes_, [this, finished_before] { return finished_probes_ != finished_before; });
    }
    co_return answer_;
}

awaitable<void> prober::probe(std::shared_ptr<prober> self) {
    try {
        auto answer = co_await self->engine_->probe();
        self->ever_answered_ = true;
        self->finish_probe(std::move(answer), never);
    } catch (const probe_failure& error) {
        self->record_failure(error.what(), error.out_of_descriptors());
    }
}

void prober::record_failure(const std::string& message, bool out_of_descriptors) {
    engine_info answer;
    answer.error = message;
    out_of_descriptors_ = out_of_descriptors;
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
