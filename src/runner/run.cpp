#include "runner/run.hpp"

#include "policy/consultation.hpp"
#include "runner/validation.hpp"
#include "support/background.hpp"
#include "support/text.hpp"

#include <cstdio>

namespace cofferdam::detail {
namespace {

using namespace std::chrono_literals;

/// A container that has been silent for longer is asked whether it lives, since a command that it may have received
/// cannot be tried again. Nothing outside can end a container and tell anyone of it in less.
constexpr auto trusted_silence = 20ms;

request with_input_mode(request asked, bool streaming) {
    auto values = std::move(asked).values();
    values.streams_input = streaming && !values.input;
    return request{std::move(values)};
}

request with_workspace(request asked, const host_folder& real) {
    const auto mode = asked.values().workspace_access;
    return std::move(asked).workspace(real.path, mode);
}

void warn_on_stderr() {
    const auto line = "cofferdam: " + std::string{unsandboxed_warning} + '\n';
    static_cast<void>(std::fputs(line.c_str(), stderr));
}

std::string unwritable_warning(const container_spec& spec, const host_folder& folder) {
    const auto remedy = folder.uid == 0 ? "it is root's, and commands never run as root. Give it to another user, as "
                                          "with 'chown -R " +
                                              spec.user() + "'"
                                        : std::string{"give its owner permission to write, as with 'chmod u+rwx'"};
    return "the command cannot write to the workspace " + quote(folder.path) + ": " + remedy +
           ", or ask for a read-only workspace";
}

} // namespace

run::run(std::shared_ptr<core> owner, request asked, bool streaming)
    : home(std::move(owner)), op(std::make_shared<operation>(home->strand)),
      request_(with_input_mode(std::move(asked), streaming)), streaming_(streaming) {}

awaitable<void> run::perform() {
    entry_.id = home->enrol(op);
    tell(run_event::kind::submitted);
    try {
        co_await steps();
    } catch (const std::exception& thrown) {
        error_ = failure::from(thrown, errc::start_failed).code();
        const bool cancelled = error_ == asio::error::operation_aborted;
        outcome_.status = cancelled ? status::cancelled : status::error;
        outcome_.error = cancelled ? "" : thrown.what();
    }
    conclude();
}

awaitable<void> run::steps() {
    home->throw_if_shut_down();
    validate_command(asked(), home->settings);
    validate_container(asked());
    const auto workspace = co_await find_workspace(asked());
    if (workspace) {
        request_ = with_workspace(std::move(request_), *workspace);
    }
    const bool allowed = co_await pass_gate();
    if (!allowed) {
        co_return;
    }
    co_await await_admission();
    const auto key = co_await home->choose_key(*op, asked(), workspace);
    co_await lease(key);
    co_await execute(key);
}

awaitable<bool> run::pass_gate() {
    op->throw_if_cancelled();
    const auto question =
        policy::consultation::begin(home->strand, home->gate, {shared_from_this(), &request_}, op->wake());
    while (!question->answer() && !op->cancelled()) {
        co_await op->wake()->wait();
    }
    question->abandon();
    op->throw_if_cancelled();

    const auto answer = question->answer().value_or(policy::decision{});
    if (answer.verdict() == policy::verdict::allow) {
        co_return true;
    }
    outcome_.status = answer.verdict() == policy::verdict::block ? status::blocked : status::approval_required;
    outcome_.exit_code = 126;
    outcome_.err.data = (answer.reason().empty() ? "refused by policy" : answer.reason()) + '\n';
    outcome_.err.total_bytes = outcome_.err.data.size();
    refusal_unread_ = true;
    co_return false;
}

awaitable<void> run::await_admission() {
    auto& admissions = home->admissions();
    if (const auto memory = asked().memory.value_or(0); memory > admissions.most().memory) {
        throw failure{errc::invalid_request, "the memory limit of " + std::to_string(memory) +
                                                 " bytes is above the runner's total, max_memory, of " +
                                                 std::to_string(admissions.most().memory)};
    }
    const auto entered = clock::now();
    const auto patience = asked().queue_timeout.value_or(home->settings.admission.queue_timeout);
    entry_.settings = &asked();
    entry_.deadline = after(patience);
    entry_.on_change = [this] {
        if (entry_.state == admission::state::admitted) {
            tell(run_event::kind::admitted);
        }
        op->wake()->notify();
    };
    admissions.enter(entry_);
    home->publish_queue();
    while (entry_.state == admission::state::queued && !op->cancelled() && clock::now() < entry_.deadline) {
        co_await op->wake()->wait(entry_.deadline);
    }
    outcome_.queued = std::chrono::duration_cast<std::chrono::microseconds>(clock::now() - entered);

    op->throw_if_cancelled();
    if (entry_.state == admission::state::shed) {
        throw failure{errc::queue_full,
                      "the queue is full: " + std::to_string(admissions.most().queued) + " runs wait"};
    }
    if (entry_.state == admission::state::queued) {
        throw failure{errc::queue_timeout, "the run was not admitted within " + to_text(patience)};
    }
    home->figures->update([&](stats& all) { all.queue_time.add(outcome_.queued); });
}

awaitable<void> run::lease(const pool_key& key) {
    const auto began = clock::now();
    // A start has a deadline of its own. This one is for a pool that has no room.
    const auto start_allowance = after(home->settings.start_timeout) - began + 1s;
    const auto deadline = std::max(entry_.deadline, began) + start_allowance;
    claim_.order = entry_.rank;
    claim_.wake = op->wake();
    for (;;) {
        home->containers().request(claim_, key);
        while (!claim_.link && !claim_.failed) {
            if (clock::now() >= deadline) {
                throw failure{errc::queue_timeout, "no container became free for the run in time"};
            }
            co_await op->pause(deadline);
        }
        if (claim_.failed) {
            co_await home->explain_start_failure(*op, *claim_.failed);
        }
        if (claim_.was_idle < trusted_silence) {
            break;
        }
        const bool alive = co_await claim_.link->ping();
        if (alive) {
            break;
        }
        home->containers().release(claim_, pool::condition::doubtful);
    }
    home->figures->update([&](stats& all) { all.container_time.add(clock::now() - began); });
}

awaitable<void> run::execute(const pool_key& key) {
    op->throw_if_cancelled();
    if (!key.from->isolates()) {
        add_warning(outcome_, unsandboxed_warning);
        home->log.warn(unsandboxed_warning);
        const std::function<void()> warn = warn_on_stderr;
        co_await offload(warn);
    }
    execution::plan how;
    how.streaming = streaming_;
    how.keep_container = key.reusable || !key.from->isolates();
    how.stop_timeout = home->settings.stop_timeout;
    how.cancelled = [this] { return op->interrupted(); };
    how.on_progress = [this, &key] {
        if (execution_->started() && !std::exchange(started_, true)) {
            outcome_.sandboxed = key.from->isolates();
            if (key.spec.workspace && !key.spec.workspace_read_only && !execution_->workspace_writable()) {
                add_warning(outcome_, unwritable_warning(key.spec, *key.spec.workspace));
            }
            tell(run_event::kind::started);
        }
        watchers_.notify();
    };
    execution_ = std::make_unique<execution>(asked(), op->wake(), std::move(how));
    co_await execution_->run(*claim_.link, outcome_);
    if (outcome_.status == status::cancelled) {
        error_ = asio::error::operation_aborted;
    }
}

void run::conclude() {
    auto condition = pool::condition::untouched;
    if (execution_) {
        condition = execution_->concluded() ? pool::condition::concluded : pool::condition::doubtful;
    }
    home->containers().release(claim_, condition);
    home->figures->update([&](stats& all) {
        ++all.outcomes[outcome_.status];
        all.total_time.add(clock::now() - submitted_);
    });
    done_ = true;
    // Before its place is free, so that an observer never counts more running than the limit.
    tell(run_event::kind::finished);
    home->admissions().leave(entry_);
    home->publish_queue();
    watchers_.notify();
    home->discharge(entry_.id);
}

std::optional<chunk> run::take_output() {
    if (!execution_) {
        return std::exchange(refusal_unread_, false) ? std::optional{chunk{stream::err, outcome_.err.data}}
                                                     : std::nullopt;
    }
    auto next = execution_->pending_output().pop();
    if (next) {
        op->wake()->notify();
    }
    return next;
}

void run::tell(run_event::kind what) const {
    home->tell_observer({what, entry_.id, asked().tenant, done_ ? &outcome_ : nullptr});
}

} // namespace cofferdam::detail
