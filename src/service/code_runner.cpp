#include "service/code_runner.hpp"

#include "base/digest.hpp"
#include "base/operation.hpp"
#include "base/text.hpp"
#include "base/with_error.hpp"
#include "request/overlay.hpp"
#include "service/code_format.hpp"

#include <boost/asio/bind_cancellation_slot.hpp>

#include <ranges>

namespace cofferdam::service {
namespace {

using namespace std::chrono_literals;

/// verl waits 10 s longer than the two timeouts together.
constexpr auto time_beyond_timeouts = 9s;

/// Thrown if the code cannot be judged, and no later attempt would change that.
struct no_verdict {
    std::string cause;
};

http_error try_again(const std::string& cause) {
    return {504, "try_again", cause};
}

bool is_lasting(error_code error) {
    return error.category() != error_category() || error == errc::invalid_request || error == errc::image_missing ||
           error == errc::limit_unenforceable || error == errc::refused;
}

/// Returns the settings that all steps start from. Test cases share no files, whatever the options say.
request code_template(const grant& key) {
    request own = key.defaults;
    own.stored_workspace(nullptr).workspace_name({}).termination_grace(0ms);
    if (!is_set(own.values(), own.values().isolation)) {
        own.isolation(isolation::clean);
    }
    // Without `memory_limit_MB`, SandboxFusion sets no limit.
    own.memory(key.bounds.values().memory);
    // A result with a part of the output missing could not be compared.
    return std::move(own).output_limit(key.bounds.values().output_limit, overflow::stop);
}

} // namespace

struct code_runner::job {
    explicit job(exchange& http) : call(http), base(code_template(*http.caller)) {}

    /// Returns the step with the source and the request's files.
    [[nodiscard]] request with_source(request step) const {
        for (const auto& [path, content] : asked.files) {
            step.file(path, content);
        }
        return std::move(step).file(steps->file, asked.code);
    }

    [[nodiscard]] clock::time_point latest_start() const { return deadline - asked.run_timeout - 1s; }

    exchange& call;
    request base;
    code_request asked;
    std::string source_digest;
    const language* steps = nullptr;
    clock::time_point deadline;
    std::shared_ptr<const result> compiled;
    std::optional<result> ran;
    bool is_checking = false;
};

awaitable<void> code_runner::wait_for_core(job& work, permit& slot) {
    spare_cores_.offer_to(work.call.caller->owner);
    const auto may_stop_waiting = [&] { return slot.is_granted() || work.call.is_abandoned; };
    co_await wait_until(slot.changes, work.call.changes, may_stop_waiting, work.latest_start());
    if (!slot.is_granted()) {
        throw try_again("the service is busy");
    }
}

awaitable<result> code_runner::run_step(job& work, request step) {
    // The timeouts are of the wall clock, so each compiler and program needs a core. A check is brief.
    std::optional<permit> slot;
    if (!work.is_checking) {
        co_await wait_for_core(work, slot.emplace(work.call.caller->owner.code_slots));
    }
    const auto left = std::chrono::floor<std::chrono::milliseconds>(work.deadline - clock::now());
    if (left <= 0ms || work.call.is_abandoned) {
        throw try_again("the service is busy");
    }
    step = overlay(work.base, std::move(step));
    step.deadline(std::min(left, step.values().deadline.value_or(left)));
    auto token = asio::bind_cancellation_slot(work.call.cancellation.slot(), with_error);
    auto [error, outcome] = co_await runner_.async_run(std::move(step), token);
    if (outcome.limit_hit == limit_kind::deadline || outcome.status == status::cancelled) {
        throw try_again("the service is busy");
    }
    if (error && !is_lasting(error)) {
        throw try_again(outcome.error);
    }
    if (error || outcome.status == status::blocked || outcome.status == status::approval_required) {
        throw no_verdict{error ? outcome.error : "the policy has refused the code: " + outcome.err.data};
    }
    co_return std::move(outcome);
}

awaitable<std::shared_ptr<const result>> code_runner::run_step_once(job& work, request step, std::string key) {
    sha256 digest;
    hash_value(digest, std::array{work.call.caller->record.tenant, work.asked.language, std::move(key)});
    key = digest.finish();
    if (auto kept = results_.find(key)) {
        co_return kept;
    }
    async_lock turn{steps_, runner_.get_executor(), key};
    operation waiting{runner_.get_executor()};
    const bool has_turn = co_await turn.acquire(waiting, work.deadline);
    if (!has_turn) {
        throw try_again("the service is busy");
    }
    if (auto kept = results_.find(key)) {
        co_return kept;
    }
    auto outcome = co_await run_step(work, std::move(step));
    // The image may be rebuilt. A limit may have been reached only because of the load, or only under this key.
    const auto expiry = after(outcome.limit_hit ? 10s : 5min);
    const auto kept = std::make_shared<const result>(std::move(outcome));
    results_.add(key, kept, expiry);
    co_return kept;
}

awaitable<void> code_runner::require_language(job& work) {
    work.is_checking = true;
    const auto checked = co_await run_step_once(work, work.steps->check, {});
    if (checked->status == status::exited && checked->exit_code != 0) {
        const std::string_view said = checked->err.data;
        const auto last_line = said.substr(said.substr(0, said.size() - 1).rfind('\n') + 1);
        throw no_verdict{"the image " + quote(overlay(work.base, work.steps->check).values().image) +
                         " lacks the language " + quote(work.asked.language) + ": " + one_line(last_line)};
    }
}

awaitable<void> code_runner::compile_and_run(job& work) {
    auto& asked = work.asked;
    const auto& most = work.call.caller->bounds.values();
    auto run = work.with_source(work.steps->run);
    if (work.steps->compile) {
        auto compile = work.with_source(*work.steps->compile).timeout(asked.compile_timeout);
        work.compiled = co_await run_step_once(work, std::move(compile), work.source_digest);
        if (work.compiled->status != status::exited || work.compiled->exit_code != 0) {
            co_return;
        }
        if (work.compiled->files.size() < work.steps->compile->values().files.collected.size()) {
            throw no_verdict{"the compiled program cannot be kept: " + work.compiled->warning};
        }
        for (const auto& [path, content] : work.compiled->files) {
            run.file(path, content, work.compiled->file_modes.at(path));
        }
    }
    run.input(std::move(asked.input)).timeout(asked.run_timeout);
    for (auto& path : asked.fetched_files) {
        run.collect(std::move(path));
    }
    // A program that stays within the key's memory ends as it would with more.
    const auto memory = std::min(asked.memory.value_or(0), most.memory.value_or(UINT64_MAX));
    if (asked.memory) {
        // SandboxFusion lets the stack take all of it.
        run.memory(memory).stack_size(std::min(memory, most.stack_size.value_or(memory)));
    }
    work.ran = co_await run_step(work, std::move(run));
    if (work.ran->limit_hit == limit_kind::memory && memory < asked.memory) {
        throw no_verdict{"the program ran out of memory at " + std::to_string(memory >> 20U) +
                         " MiB, which is all that the key allows, and less than memory_limit_MB"};
    }
}

awaitable<response> code_runner::serve(exchange& call) {
    job work{call};
    auto& asked = work.asked;
    const auto read = [&](const boost::json::object& fields) {
        asked = read_code_request(fields);
        const auto found = languages_.find(asked.language);
        if (found == languages_.end()) {
            throw std::invalid_argument{"the service has no language " + quote(asked.language) + "; it has " +
                                        join(std::views::keys(languages_))};
        }
        work.steps = &found->second;
        if (work.steps->compile) {
            sha256 digest;
            hash_value(digest, asked.code);
            hash_value(digest, asked.files);
            hash_value(digest, asked.compile_timeout.count());
            work.source_digest = digest.finish();
        }
    };
    co_await call.read_json(read);
    call.caller->check(request{}.timeout(asked.run_timeout).values());
    if (work.steps->compile) {
        call.caller->check(request{}.timeout(asked.compile_timeout).values());
    }
    work.deadline = call.received_at + asked.compile_timeout + asked.run_timeout + time_beyond_timeouts;

    code_response answer;
    try {

        co_await compile_and_run(work);
        if (!work.ran || (work.ran->status == status::exited && work.ran->exit_code != 0)) {
            co_await require_language(work);
        }
    } catch (const no_verdict& thrown) {
        answer.fault = thrown.cause;
    }
    answer.compiled = work.compiled.get();
    answer.ran = work.ran ? &*work.ran : nullptr;
    std::size_t size = 0;
    for (const auto* step : {answer.compiled, answer.ran}) {
        size += step != nullptr ? step->out.data.size() + step->err.data.size() : 0;
    }
    response answered;
    const auto encode = [&] { answered.body = code_response_to_json(answer); };
    const auto bytes = asked.fetched_files.empty() ? size : SIZE_MAX;
    co_await work_on(bytes, encode);
    co_return answered;
}

} // namespace cofferdam::service
