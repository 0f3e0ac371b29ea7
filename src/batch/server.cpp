#include "batch/server.hpp"

#include "rpc/result_json.hpp"
#include "scheduler/admission.hpp"

namespace cofferdam::batch {
namespace {

/// Reading pauses while a line waits and the unanswered ones are this large.
constexpr std::size_t max_input_bytes = 256UL << 20U;

/// Returns the result of a line that runs no command.
result result_without_command(error_code error, std::string cause) {
    result outcome;
    outcome.error = std::move(cause);
    if (!error) {
        outcome.status = status::exited;
        outcome.exit_code = 0;
    }
    return outcome;
}

} // namespace

struct server::pending_line : line {
    explicit pending_line(line parsed) : line(std::move(parsed)) {}

    clock::time_point accepted_at;
    rpc::call_table::handle entry;
    asio::cancellation_signal cancellation;
    std::list<async_lock> turns; ///< A line that waits for these takes none of the batch's jobs.
    std::uint64_t memory = 0;    ///< The memory limit of its container, if it needs one of its own.
};

server::server(serve::session& state, configuration config, rpc::message_sink send)
    : state_(state), config_(std::move(config)), send_(std::move(send)),
      claims_(config_.max_sandboxes, state.defaults.values().memory.value_or(0)) {
    claims_.max_memory = config_.max_memory;
}

std::function<void()> server::parse(rpc::input_line input, std::size_t max_depth) {
    return [this, parsed = std::make_shared<pending_line>(parse_line(input, max_depth, state_.config))] {
        parsed->accepted_at = clock::now();
        parsed->entry =
            calls.add({}, parsed->size, [parsed] { parsed->cancellation.emit(asio::cancellation_type::terminal); });
        unadmitted_.push_back(parsed);
        start_lines();
    };
}

bool server::takes_input(bool /*backed_up*/) const {
    return waiting() == 0 || (waiting() < config_.max_queued && calls.bytes() < max_input_bytes);
}

void server::start_lines() {
    while (running_ < config_.jobs && !config_.backed_up()) {
        if (!ready_.empty()) {
            const auto next = std::move(ready_.front());
            ready_.pop_front();
            start(next);
            continue;
        }
        if (unadmitted_.empty() || probing_) {
            return;
        }
        const auto next = std::move(unadmitted_.front());
        unadmitted_.pop_front();
        if (next->sandbox.empty() || claims_.max_memory || stopped_) {
            admit(next);
            continue;
        }
        // Only the engine knows how much memory there is for sandboxes.
        probing_ = true;
        state_.runner.async_probe([this, next](error_code error, const engine_info& info) {
            if (!error) {
                claims_.max_memory = default_memory_limit(info.memory_bytes != 0 ? info.memory_bytes : local_memory());
            }
            probing_ = false;
            admit(next);
            start_lines();
        });
    }
}

void server::admit(const shared_line& next) {
    const auto loop = state_.runner.get_executor();
    if (next->error.empty()) {
        const auto container = state_.template_for(next->own);
        for (const auto& [name, mode] : claims_.admit(*next, container.values(), *awaited_memory_.rbegin())) {
            next->turns.emplace_back(turns_, loop, name, mode);
        }
        next->memory = next->sandbox.empty() ? container.values().memory.value_or(0) : 0;
    }
    awaited_memory_.insert(next->memory);
    if (std::ranges::all_of(next->turns, &async_lock::owned)) {
        ready_.push_back(next);
    } else {
        spawn(loop, await_turn(next), [](const failure& cause) { throw cause; });
    }
}

awaitable<void> server::await_turn(shared_line next) {
    for (auto& turn : next->turns) {
        co_await turn.acquire();
    }
    ready_.push_back(std::move(next));
    start_lines();
}

void server::start(const shared_line& next) {
    awaited_memory_.erase(awaited_memory_.find(next->memory));
    if (!next->error.empty()) {
        answer(*next, errc::invalid_request, result_without_command(errc::invalid_request, next->error));
        return;
    }
    if (stopped_) {
        result not_run;
        not_run.status = status::cancelled;
        answer(*next, {}, not_run);
        return;
    }
    ++running_;
    calls.on_change();
    const auto waited = clock::now() - next->accepted_at;
    const auto done = [this, next, waited](error_code error, result outcome) {
        --running_;
        outcome.queued += std::chrono::duration_cast<std::chrono::microseconds>(waited);
        answer(*next, error, std::move(outcome));
        start_lines();
    };
    if (next->closes) {
        state_.named.at(next->sandbox).handle.async_close([this, next, done](error_code error, sync_report report) {
            auto outcome = result_without_command(error, report.error);
            if (state_.named.extract(next->sandbox).mapped().opened_with.values().stored) {
                outcome.sync = std::move(report);
            }
            done(error, std::move(outcome));
        });
    } else if (!next->snapshot.empty()) {
        state_.named.at(next->sandbox)
            .handle.async_snapshot(next->snapshot, [done](error_code error, image_report report) {
                done(error, result_without_command(error, std::move(report.error)));
            });
    } else {
        state_.run(next->sandbox, std::move(next->own), next->cancellation.slot(), done);
    }
}

void server::answer(pending_line& ended, error_code error, result outcome) {
    const auto place = "line " + std::to_string(ended.number) + ": ";
    if (!outcome.error.empty()) {
        outcome.error.insert(0, place);
    }
    config_.on_result(outcome);
    send_(rpc::result_message(std::move(outcome), ended.id, error));
    ended.turns.clear();
    calls.remove(ended.entry);
}

} // namespace cofferdam::batch
