#include "runner/run.hpp"

#include "runner/validation.hpp"
#include "support/at_exit.hpp"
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

request with_workspace(request asked, const std::string& folder) {
    const auto mode = asked.values().workspace_access;
    return std::move(asked).workspace(folder, mode);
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
    release_container();
    if (must_sync_) {
        co_await sync();
    }
    turn_.reset();
    co_await audit();
    conclude();
}

awaitable<void> run::steps() {
    home->throw_if_shut_down();
    validate_command(asked(), home->settings);
    validate_container(asked());
    auto workspace = co_await locate_workspace();
    const std::shared_ptr<const request> shared{shared_from_this(), &request_};
    const bool allowed = co_await home->gateway.pass(*op, entry_.id, shared, outcome_);
    if (!allowed) {
        refusal_unread_ = true;
        co_return;
    }
    co_await await_start();
    if (turn_) {
        const bool for_writing = asked().workspace_access == access::read_write;
        const auto warning = co_await turn_->hydrate(for_writing);
        must_sync_ = for_writing;
        add_warning(outcome_, warning);
        workspace = co_await find_workspace(asked().workspace);
    }
    const auto key = co_await home->choose_key(*op, asked(), workspace);
    co_await lease(key);
    co_await execute(key);
}

/// For the gate. A stored workspace has only its path so far.
awaitable<std::optional<host_folder>> run::locate_workspace() {
    auto found = co_await find_workspace(asked().workspace);
    if (found || asked().stored) {
        const auto path = found ? found->path : asked().stored->folder_of(asked().tenant).native();
        home->gateway.require_out_of_reach(path);
        request_ = with_workspace(std::move(request_), path);
    }
    co_return found;
}

/// The turn comes first, so that a run that waits for its workspace keeps no other out.
awaitable<void> run::await_start() {
    const auto most = home->admissions().most().memory;
    if (const auto memory = asked().memory.value_or(0); memory > most) {
        throw failure{errc::invalid_request, "the memory limit of " + std::to_string(memory) +
                                                 " bytes is above the runner's total, max_memory, of " +
                                                 std::to_string(most)};
    }
    const auto entered = clock::now();
    const at_exit account{
        [&] { outcome_.queued = std::chrono::duration_cast<std::chrono::microseconds>(clock::now() - entered); }};
    entry_.deadline = after(patience());
    if (asked().stored) {
        turn_.emplace(depot::of(*asked().stored), asked().tenant, *op);
        co_await home->await_turn(*op, *turn_, entry_.deadline);
    }
    co_await await_admission();
    home->figures->update([&](stats& all) { all.queue_time.add(clock::now() - entered); });
}

std::chrono::milliseconds run::patience() const {
    return asked().queue_timeout.value_or(home->settings.admission.queue_timeout);
}

awaitable<void> run::await_admission() {
    entry_.settings = &asked();
    entry_.on_change = [this] {
        if (entry_.state == admission::state::admitted) {
            tell(run_event::kind::admitted);
        }
        op->wake()->notify();
    };
    home->admissions().enter(entry_);
    home->publish_queue();
    while (entry_.state == admission::state::queued && !op->cancelled() && clock::now() < entry_.deadline) {
        co_await op->wake()->wait(entry_.deadline);
    }
    op->throw_if_cancelled();
    if (entry_.state == admission::state::shed) {
        throw home->queue_full();
    }
    if (entry_.state == admission::state::queued) {
        throw failure{errc::queue_timeout, "the run was not admitted within " + to_text(patience())};
    }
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
        co_await home->gateway.audit().unsandboxed(entry_.id, asked());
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

void run::release_container() {
    auto condition = pool::condition::untouched;
    if (execution_) {
        condition = execution_->concluded() ? pool::condition::concluded : pool::condition::doubtful;
    }
    home->containers().release(claim_, condition);
    // What follows may take a while, in which a run that has given up must not be admitted.
    if (entry_.state == admission::state::queued) {
        home->admissions().leave(entry_);
    }
}

awaitable<void> run::sync() {
    sync_report report;
    if (error_ == errc::stop_unconfirmed) {
        report.error = "the workspace's changes were not stored, since the command may still be running";
    } else {
        report = co_await turn_->sync();
    }
    if (!report.error.empty()) {
        error_ = error_ ? error_ : errc::sync_failed;
        outcome_.error += (outcome_.error.empty() ? "" : "; ") + report.error;
    }
    outcome_.sync = std::move(report);
}

awaitable<void> run::audit() {
    try {
        co_await home->gateway.audit().ended(entry_.id, asked(), outcome_);
    } catch (const std::exception& thrown) {
        home->log.warn(thrown.what());
        add_warning(outcome_, error_ == errc::audit_failed ? "" : thrown.what());
    }
}

void run::conclude() {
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
