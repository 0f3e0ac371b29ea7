#include "runner/run.hpp"

#include "base/text.hpp"
#include "runner/inheritance.hpp"
#include "runner/validation.hpp"

namespace cofferdam::detail {

using namespace std::chrono_literals;

run::run(std::shared_ptr<runner_impl> owner, const std::shared_ptr<sandbox_impl>& within, request asked, manner how)
    : home(std::move(owner)), sandbox(within), op(std::make_shared<operation>(home->strand)),
      request_(std::move(asked)), manner_(how) {
    settings().streams_input = (how == manner::streaming || how == manner::background) && !settings().input;
}

awaitable<void> run::perform() {
    id_ = home->enrol(op);
    tell(run_event::kind::submitted);
    const auto shared = sandbox.lock();
    try {
        home->throw_if_shut_down();
        validate_placement(asked(), shared != nullptr, manner_ == manner::background);
        auto steps = shared ? inside(*shared) : alone();
        co_await std::move(steps);
    } catch (const std::exception& thrown) {
        record_failure(failure::from(thrown, errc::start_failed));
    }
    lane_.reset();
    if (shared) {
        explain_by(*shared);
        shared->notice_shutdown();
    }
    co_await wind_up();
}

void run::record_failure(const failure& thrown) {
    error_ = thrown.code();
    const bool cancelled = error_ == asio::error::operation_aborted;
    outcome_.status = cancelled ? status::cancelled : status::error;
    outcome_.error = cancelled ? "" : thrown.what();
}

awaitable<bool> run::pass_gate() {
    const std::shared_ptr<const request> shared{shared_from_this(), &request_};
    const bool allowed = co_await home->gateway.pass(*op, id_, shared, outcome_);
    refusal_unread_ = !allowed;
    co_return allowed;
}

awaitable<void> run::alone() {
    validate_command(asked(), home->settings);
    validate_container(asked());
    auto workspace = co_await locate_workspace(*home, settings());
    const bool allowed = co_await pass_gate();
    if (!allowed) {
        co_return;
    }
    const std::function<void()> on_admitted = [this] { tell(run_event::kind::admitted); };
    tenure_.emplace(*home, *op, asked(), id_);
    co_await tenure_->acquire(std::move(workspace), outcome_, on_admitted);
    co_await execute(tenure_->key());
}

awaitable<void> run::inside(sandbox_impl& shared) {
    std::optional<sandbox_impl::activity> busy{std::in_place, shared.shared_from_this(), true};
    std::optional<shell_lines::place> place;
    if (!asked().shell.empty()) {
        place.emplace(shared.shells(), asked().shell, op->wake());
    }
    co_await shared.prepare();
    if (place) {
        in_shell_ = shell_overlay(asked(), shared.model());
    }
    const bool unlimited =
        manner_ == manner::background && !asked().timeout_given && asked().timeout == request::settings{}.timeout;
    inherit(settings(), shared.model(), shared.given);
    validate_command(asked(), home->settings);
    if (unlimited) {
        settings().timeout = shared.lifetime() + 1min;
    }
    const bool allowed = co_await pass_gate();
    if (!allowed) {
        co_return;
    }

    const auto entered = clock::now();
    co_await shared.ensure_open(*op);
    const auto patience = asked().queue_timeout.value_or(home->settings.admission.queue_timeout);
    for (const auto deadline = after(patience); place && !place->is_first();) {
        if (clock::now() >= deadline) {
            throw failure{errc::queue_timeout, "the shell was still busy after " + to_text(patience)};
        }
        co_await op->pause(deadline);
    }
    outcome_.queued = std::chrono::duration_cast<std::chrono::microseconds>(clock::now() - entered);
    add_warning(outcome_, shared.take_warning());
    if (manner_ == manner::background) {
        logs_.fill(output_log{std::max<std::size_t>(asked().output_limit, 1)});
        shared.remember(shared_from_this());
        busy.reset();
        shared.notice_shutdown();
    }
    tell(run_event::kind::admitted);
    co_await execute(shared.key());
    if (place && !shared.ended() && execution_ && execution_->concluded()) {
        add_warning(outcome_, place->account(execution_->new_shell(), execution_->shell_lost()));
    }
}

void run::explain_by(sandbox_impl& shared) {
    const bool was_whole = !shared.ended();
    const bool stopped = outcome_.status == status::timed_out || outcome_.status == status::cancelled;
    shared.check_health(stopped ? "it was destroyed, since a command could not be stopped by itself" : outcome_.error);
    if ((error_ == errc::container_lost || error_ == errc::evicted || error_ == errc::attach_failed) &&
        shared.ended()) {
        record_failure(op->interrupted() ? failure{asio::error::operation_aborted, ""} : *shared.ended());
    } else if (was_whole && shared.ended() && stopped) {
        add_warning(outcome_, shared.ended()->what());
    }
}

awaitable<void> run::wind_up() {
    if (tenure_) {
        tenure_->release_container(condition_);
        outcome_.sync = co_await tenure_->sync(error_ != errc::stop_unconfirmed);
    }
    if (outcome_.sync && !outcome_.sync->error.empty()) {
        error_ = error_ ? error_ : errc::sync_failed;
        outcome_.error += (outcome_.error.empty() ? "" : "; ") + outcome_.sync->error;
    }
    try {
        const auto shared = sandbox.lock();
        co_await home->gateway.audit().ended(id_, shared ? shared->id() : 0, asked(), outcome_);
    } catch (const std::exception& thrown) {
        home->log.warn(thrown.what());
        add_warning(outcome_, error_ == errc::audit_failed ? "" : thrown.what());
    }
    home->figures->update([&](stats& all) {
        ++all.outcomes[outcome_.status];
        record(all.total_time, clock::now() - submitted_);
    });
    done_ = true;
    // Before its place is free, so that an observer never counts more running than the limit.
    tell(run_event::kind::finished);
    if (tenure_) {
        tenure_->leave();
    }
    watchers_.notify();
    home->discharge(id_);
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
    home->tell_observer({what, id_, asked().tenant, done_ ? &outcome_ : nullptr});
}

} // namespace cofferdam::detail
