#include "runner/container_lease.hpp"

#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "connection/outcome.hpp"

namespace cofferdam::detail {
namespace {

using namespace std::chrono_literals;

/// A container that has been silent for longer is asked whether it lives, since a command that it may have received
/// cannot be tried again. Nothing outside can end a container and tell anyone of it in less.
constexpr auto trusted_silence = 20ms;

} // namespace

awaitable<std::optional<host_folder>> locate_workspace(const runner_impl& home, request::settings& asked) {
    auto found = co_await find_workspace(asked.workspace);
    if (found || asked.stored) {
        asked.workspace = found ? found->path : asked.stored->folder_of(asked.tenant).native();
        home.gateway.require_out_of_reach(*asked.workspace);
    }
    co_return found;
}

container_lease::container_lease(runner_impl& home, operation& op, const request::settings& asked, std::uint64_t id)
    : home_(home), op_(op), asked_(asked) {
    entry_.id = id;
}

awaitable<void> container_lease::acquire(std::optional<host_folder> workspace, result& outcome,
                                         std::function<void()> on_admitted) {
    entry_.on_change = [this, on_admitted = std::move(on_admitted)] {
        if (entry_.state == admission::state::admitted && on_admitted) {
            on_admitted();
        }
        op_.wake()->notify();
    };
    co_await await_start(outcome);
    if (turn_) {
        const bool for_writing = asked_.workspace_access == access::read_write;
        const auto warning = co_await turn_->check_out(for_writing);
        must_sync_ = for_writing;
        add_warning(outcome, warning);
        workspace = co_await find_workspace(asked_.workspace);
    }
    key_ = co_await home_.choose_key(op_, asked_, std::move(workspace));
    co_await lease();
}

/// The turn comes first, so that a run that waits for its workspace keeps no other out.
awaitable<void> container_lease::await_start(result& outcome) {
    const auto most = home_.admissions().most().memory;
    if (const auto memory = asked_.memory.value_or(0); memory > most) {
        throw failure{errc::invalid_request, "the memory limit of " + std::to_string(memory) +
                                                 " bytes is above the runner's total, max_memory, of " +
                                                 std::to_string(most)};
    }
    const auto entered = clock::now();
    const scope_exit account{
        [&] { outcome.queued = std::chrono::duration_cast<std::chrono::microseconds>(clock::now() - entered); }};
    entry_.deadline = after(patience());
    if (asked_.stored) {
        turn_.emplace(workspaces_impl::of(*asked_.stored), asked_.tenant, op_);
        co_await home_.await_turn(op_, *turn_, entry_.deadline);
    }
    co_await await_admission();
    home_.figures->update([&](stats& all) { record(all.queue_time, clock::now() - entered); });
}

std::chrono::milliseconds container_lease::patience() const {
    return asked_.queue_timeout.value_or(home_.settings.admission.queue_timeout);
}

awaitable<void> container_lease::await_admission() {
    entry_.settings = &asked_;
    home_.admissions().enter(entry_);
    home_.publish_queue();
    while (entry_.state == admission::state::queued && !op_.cancelled() && clock::now() < entry_.deadline) {
        co_await op_.wake()->wait(entry_.deadline);
    }
    op_.throw_if_cancelled();
    if (entry_.state == admission::state::shed) {
        throw home_.queue_full();
    }
    if (entry_.state == admission::state::queued) {
        throw failure{errc::queue_timeout, "the run was not admitted within " + to_text(patience())};
    }
}

awaitable<void> container_lease::lease() {
    const auto began = clock::now();
    // A start has a deadline of its own. This one is for a pool that has no room.
    const auto start_allowance = after(home_.settings.start_timeout) - began + 1s;
    const auto deadline = std::max(entry_.deadline, began) + start_allowance;
    claim_.order = entry_.rank;
    claim_.wake = op_.wake();
    for (;;) {
        home_.containers().request(claim_, key_);
        while (!claim_.link && !claim_.failed) {
            if (clock::now() >= deadline) {
                throw failure{errc::queue_timeout, "no container became free for the run in time"};
            }
            co_await op_.pause(deadline);
        }
        if (claim_.failed) {
            co_await home_.explain_start_failure(op_, *claim_.failed);
        }
        if (claim_.was_idle < trusted_silence) {
            break;
        }
        const bool alive = co_await claim_.link->ping();
        if (alive) {
            break;
        }
        home_.containers().release(claim_, pool::condition::doubtful);
    }
    home_.figures->update([&](stats& all) { record(all.container_time, clock::now() - began); });
}

void container_lease::release_container(pool::condition state) {
    home_.containers().release(claim_, state);
    // What follows may take a while, in which one that has given up must not be admitted.
    if (entry_.state == admission::state::queued) {
        leave();
    }
}

awaitable<sync_report> container_lease::sync_now() {
    return turn_->sync(false);
}

awaitable<std::optional<sync_report>> container_lease::sync(bool stopped) {
    std::optional<sync_report> report;
    if (must_sync_ && stopped) {
        report = co_await turn_->sync(true);
    } else if (must_sync_) {
        report.emplace().error = "the workspace's changes were not stored, since the command may still be running";
    }
    turn_.reset();
    co_return report;
}

void container_lease::leave() {
    home_.admissions().leave(entry_);
    home_.publish_queue();
}

} // namespace cofferdam::detail
