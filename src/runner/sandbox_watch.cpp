// The members of `sandbox_impl` that watch its limits, read its usage, and report its opening and its end.

#include "base/background.hpp"
#include "base/scope_exit.hpp"
#include "connection/outcome.hpp"
#include "runner/run.hpp"
#include "runner/sandbox_impl.hpp"

namespace cofferdam::detail {

using namespace std::chrono_literals;

namespace {

/// How often the usage is read while it can change, so that it is known even if the container is lost.
constexpr auto usage_interval = 1s;
/// And otherwise, only to learn whether the container is still there.
constexpr auto quiet_usage_interval = 10s;

} // namespace

void sandbox_impl::check_time_limits() {
    const auto now = clock::now();
    const auto idle_until = (activities_ > 0 ? now : last_active_) + limits_.idle_timeout;
    if (now >= end_of_life_) {
        begin_close(sandbox_end::lifetime,
                    "the sandbox was closed at its lifetime limit of " + to_text(limits_.lifetime));
    } else if (now >= idle_until) {
        spawn(
            runner->strand, close_unless_working(shared_from_this()),
            [self = shared_from_this()](const failure& cause) { self->begin_close(sandbox_end::idle, cause.what()); });
    } else if (!end_reason_) {
        // This timer cannot be cancelled, so it is never set for long.
        post_later(runner->strand, std::min({end_of_life_, idle_until, now + 1min}) - now, [weak = weak_from_this()] {
            if (const auto self = weak.lock()) {
                self->check_time_limits();
            }
        });
    }
}

std::uint64_t sandbox_impl::total_process_output() const {
    std::uint64_t total = 0;
    for (const auto& process : processes_) {
        const auto& log = static_cast<const log_sink&>(*process->sink);
        total += log.total(stream::out) + log.total(stream::err);
    }
    return total;
}

awaitable<void> sandbox_impl::close_unless_working(std::shared_ptr<sandbox_impl> self) {
    if (self->end_reason_) {
        co_return;
    }
    const auto idle_since = self->last_active_;
    const auto cpu = co_await self->multiplexer_->ask_cpu_time(after(30s));
    self->close_if_lost({});
    const auto output = self->total_process_output();
    // A server that only waits wakes up now and then, which takes less than this share of the time.
    const bool works = cpu > std::max<std::chrono::microseconds>(self->limits_.idle_timeout / 1000, 1ms) ||
                       std::exchange(self->process_output_seen_, output) != output;
    if (works) {
        self->last_active_ = clock::now();
    } else if (self->activities_ == 0 && self->last_active_ == idle_since) {
        self->begin_close(sandbox_end::idle,
                          "the sandbox was closed at its idle limit of " + to_text(self->limits_.idle_timeout));
        co_return;
    }
    self->check_time_limits();
}

void sandbox_impl::poll_usage() {
    if (!multiplexer_->has_channels()) {
        close_if_lost({});
    }
    if (end_reason_) {
        return;
    }
    const bool may_have_changed = multiplexer_->usage().has_processes || activities_ > 0 || last_active_ > last_poll_;
    if (!multiplexer_->awaits_usage() && (may_have_changed || clock::now() >= last_poll_ + quiet_usage_interval)) {
        last_poll_ = clock::now();
        multiplexer_->ask_usage({});
    }
    post_later(runner->strand, usage_interval, [weak = weak_from_this()] {
        if (const auto self = weak.lock()) {
            self->poll_usage();
        }
    });
}

void sandbox_impl::on_news_from_guest() {
    if (multiplexer_->broken()) {
        if (!multiplexer_->has_channels()) {
            close_if_lost({});
        }
        return;
    }
    const auto& reported = multiplexer_->usage();
    auto& usage = report_.usage;
    usage.cpu = std::max(usage.cpu, to_duration(reported.cpu_us));
    usage.memory_bytes = reported.memory_bytes;
    usage.peak_memory_bytes = std::max(usage.peak_memory_bytes, reported.memory_bytes);
    usage.disk_bytes = reported.disk_bytes;
    lease_->report(usage);
    runner->wake_scheduler();
    if (reported.over_budget && limits_.cpu_budget) {
        begin_close(sandbox_end::cpu_budget,
                    "the sandbox was closed at its CPU budget of " + to_text(*limits_.cpu_budget));
    }
}

awaitable<sandbox_usage> sandbox_impl::measure_usage(operation& op) {
    if (state_ == state::open && !end_reason_) {
        const auto number = multiplexer_->ask_usage({.measures_disk = true});
        const auto answered = [&] { return multiplexer_->usage().answered >= number || multiplexer_->broken(); };
        co_await op.wait_until(multiplexer_->changes(), answered);
        close_if_lost({});
    }
    co_await op.wait_until(state_changes_, [this] { return !end_reason_ || state_ == state::closed; });
    co_return report_.usage;
}

awaitable<void> sandbox_impl::halt_processes() {
    if (!multiplexer_->broken()) {
        multiplexer_->ask_usage({.measures_disk = true, .is_last = true});
        const auto answered = [this] { return !multiplexer_->awaits_usage() || multiplexer_->broken(); };
        // The guest first lets the interpreters end.
        co_await wait_until(multiplexer_->changes(), answered, after(2 * guest_timeout));
    }
    report_.duration = time_since(opened_at_);
}

awaitable<sandbox_report> sandbox_impl::wait_for_end(operation& op) {
    co_await op.wait_until(state_changes_, [this] { return state_ == state::open || state_ == state::closed; });
    if (state_ == state::open) {
        multiplexer_->begin_watch();
        const scope_exit end_watch{[this] { multiplexer_->end_watch(); }};
        co_await op.wait_until(state_changes_, [this] { return state_ == state::closed; });
    }
    co_return report_;
}

awaitable<void> sandbox_impl::announce(run_event::kind stage) {
    const bool has_ended = stage == run_event::kind::sandbox_closed;
    const auto& audit = runner->gateway.audit();
    try {
        auto writing = has_ended ? audit.record_sandbox_closed(id, resolved_template_, report_)
                                 : audit.record_sandbox_opened(id, resolved_template_);
        co_await std::move(writing);
    } catch (const std::exception& thrown) {
        runner->log.warn("sandbox " + id + ": " + thrown.what());
        add_warning(unreported_, warning_code::audit_failed, thrown.what());
    }
    runner->notify_observer({.type = stage,
                             .id = work_id_,
                             .tenant = resolved_template_.tenant,
                             .run_id = id,
                             .label = resolved_template_.label,
                             .sandbox_id = id,
                             .end = has_ended ? &report_ : nullptr});
}

} // namespace cofferdam::detail
