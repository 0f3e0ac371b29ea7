#include "runner/sandbox_impl.hpp"

#include "base/background.hpp"
#include "base/text.hpp"
#include "runner/run.hpp"
#include "runner/validation.hpp"

#include <algorithm>

namespace cofferdam::detail {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t ended_processes_kept = 32;

} // namespace

sandbox_impl::activity::activity(std::shared_ptr<sandbox_impl> in, bool work) : in_(std::move(in)), work_(work) {
    if (in_) {
        ++in_->activities_;
        in_->work_ += work_ ? 1 : 0;
    }
}

sandbox_impl::activity::~activity() {
    if (in_) {
        --in_->activities_;
        in_->work_ -= work_ ? 1 : 0;
        in_->last_active_ = clock::now();
    }
}

sandbox_impl::sandbox_impl(std::shared_ptr<runner_impl> owner, request model, const sandbox_options& limits)
    : home(std::move(owner)), given(std::move(model).values()), limits_(limits),
      op_(std::make_shared<operation>(home->strand)) {
    for (auto* time : {&limits_.idle_timeout, &limits_.lifetime}) {
        *time = std::min<std::chrono::milliseconds>(*time, std::chrono::years{10});
    }
}

void sandbox_impl::throw_if_ended() const {
    if (ended_) {
        throw failure{*ended_};
    }
}

awaitable<void> sandbox_impl::prepare() {
    throw_if_ended();
    if (prepared_) {
        co_return;
    }
    validate_sandbox(given, limits_);
    auto located = given;
    auto found = co_await locate_workspace(*home, located);
    if (!std::exchange(prepared_, true)) {
        model_ = std::move(located);
        // It needs no reset, and so can be any container that has been started ahead.
        model_.isolation = isolation::fresh;
        workspace_ = std::move(found);
    }
}

awaitable<void> sandbox_impl::ensure_open(operation& op) {
    throw_if_ended();
    if (state_ == state::unopened) {
        op.throw_if_cancelled();
        state_ = state::opening;
        id_ = home->enrol(op_, [weak = weak_from_this()](shutdown_mode mode) {
            if (const auto self = weak.lock()) {
                self->on_shutdown(mode);
            }
        });
        spawn(home->strand, open(shared_from_this()));
    }
    while (state_ == state::opening) {
        watchers_.add(op.wake());
        co_await op.pause();
    }
    throw_if_ended();
    if (state_ != state::open) {
        throw failure{*open_failure_};
    }
}

awaitable<void> sandbox_impl::open(std::shared_ptr<sandbox_impl> self) {
    auto& held = self->tenure_.emplace(*self->home, *self->op_, self->model_, self->id_);
    const std::function<void()> unobserved;
    try {
        co_await held.acquire(self->workspace_, self->opening_, unobserved);
        if (!held.key().from->isolates()) {
            throw failure{errc::engine_unavailable,
                          "a sandbox needs a container engine; the host cannot stand in for one"};
        }
        self->tunnel_ = open_tunnel(self->home, held.link(), self->model_, self->id_);
        self->carrier_ = held.link()->workspace_copier;
        // The guest's own limit is for a host that has stopped.
        self->lanes_ = std::make_shared<multiplexer>(self->home->strand, held.link(), self->limits_.lifetime + 1min);
    } catch (const std::exception& thrown) {
        self->open_failure_ = failure::from(thrown, errc::start_failed);
    }
    if (self->lanes_) {
        self->state_ = state::open;
        self->close_error_ = {};
        self->last_active_ = clock::now();
        self->end_of_life_ = after(self->limits_.lifetime);
        self->check_limits();
    } else {
        held.release_container(pool::condition::untouched);
        co_await self->give_back(true);
        self->state_ = state::unopened;
    }
    self->watchers_.notify();
}

awaitable<std::string> sandbox_impl::bring_changes_back(bool closing) {
    if (!carrier_ || carrier_->read_only()) {
        co_return "";
    }
    if (lanes_->broken()) {
        co_return "the sandbox is lost, and with it any changes to the workspace since its last command ended";
    }
    std::unique_ptr<channel> lane;
    workspace_copier::errand errand{home->settings,
                                    [&]() -> channel& { return *(lane = lanes_->open_lane()); },
                                    std::make_shared<event>(home->strand),
                                    {}};
    errand.how.guest_grace = 3s;
    errand.how.stop_timeout = home->settings.stop_timeout;
    errand.how.on_progress = [] {};
    try {
        co_await carrier_->carry_out(errand, closing);
    } catch (const failure& thrown) {
        co_return thrown.what();
    }
    co_return "";
}

awaitable<void> sandbox_impl::give_back(bool stopped) {
    const auto report = co_await tenure_->sync(stopped);
    last_sync_ = report.value_or(sync_report{});
    if (stopped && !last_sync_.error.empty()) {
        close_error_ = errc::sync_failed;
        home->report_failed_sync(last_sync_.error);
    }
    tenure_->leave();
    home->discharge(id_);
}

std::unique_ptr<channel> sandbox_impl::open_lane() {
    check_health({});
    throw_if_ended();
    return lanes_->open_lane();
}

void sandbox_impl::check_health(const std::string& cause) {
    if (lanes_ && lanes_->broken()) {
        begin_close(errc::sandbox_lost,
                    "the sandbox is lost, with its processes: " + (cause.empty() ? "its container has ended" : cause));
    }
}

void sandbox_impl::remember(std::shared_ptr<run> process) {
    auto surplus = std::ranges::count_if(processes_, &run::done) - static_cast<long>(ended_processes_kept);
    std::erase_if(processes_, [&](const auto& one) { return one->done() && surplus-- > 0; });
    processes_.push_back(std::move(process));
}

void sandbox_impl::on_shutdown(shutdown_mode mode) {
    if (mode == shutdown_mode::cancel || work_ == 0) {
        begin_close(errc::sandbox_closed, "the sandbox was closed by the runner's shutdown");
    }
}

void sandbox_impl::notice_shutdown() {
    if (home->closing()) {
        on_shutdown(shutdown_mode::drain);
    }
}

void sandbox_impl::check_limits() {
    const auto now = clock::now();
    const auto idle_until = (activities_ > 0 ? now : last_active_) + limits_.idle_timeout;
    if (now >= end_of_life_) {
        begin_close(errc::sandbox_closed,
                    "the sandbox was closed at its lifetime limit of " + to_text(limits_.lifetime));
    } else if (now >= idle_until) {
        begin_close(errc::sandbox_closed,
                    "the sandbox was closed at its idle limit of " + to_text(limits_.idle_timeout));
    } else if (!ended_) {
        // A timer cannot be taken back, and so none is left waiting for long.
        post_later(home->strand, std::min({end_of_life_, idle_until, now + 1min}) - now, [weak = weak_from_this()] {
            if (const auto self = weak.lock()) {
                self->check_limits();
            }
        });
    }
}

awaitable<sync_report> sandbox_impl::sync(operation& op) {
    while (syncing_ && !ended_) {
        watchers_.add(op.wake());
        co_await op.pause();
    }
    throw_if_ended();
    sync_report report;
    if (state_ == state::open) {
        syncing_ = true;
        report.error = co_await bring_changes_back(false);
        if (report.error.empty() && tenure_->must_sync()) {
            report = co_await tenure_->sync_now();
        }
        syncing_ = false;
        watchers_.notify();
    }
    co_return report;
}

void sandbox_impl::begin_close(errc code, const std::string& why) {
    if (!ended_) {
        ended_.emplace(code, why);
        op_->cancel(asio::cancellation_type::terminal);
        spawn(home->strand, close(shared_from_this()));
    }
}

awaitable<void> sandbox_impl::close(std::shared_ptr<sandbox_impl> self) {
    const auto wake = std::make_shared<event>(self->home->strand);
    while (self->state_ == state::opening || self->syncing_) {
        self->watchers_.add(wake);
        co_await wake->wait();
    }
    if (self->state_ == state::open) {
        const auto left_behind = co_await self->bring_changes_back(true);
        const auto end = co_await self->lanes_->close();
        self->tunnel_.reset();
        self->tenure_->release_container(pool::condition::concluded);
        co_await self->give_back(end.gone);
        if (!left_behind.empty()) {
            self->close_error_ = errc::sync_failed;
            self->last_sync_.error = left_behind;
            self->home->report_failed_sync(left_behind);
        }
        if (!end.gone) {
            self->close_error_ = errc::stop_unconfirmed;
            self->last_sync_.error = "the sandbox may still be running: " + end.message;
        }
    }
    self->state_ = state::closed;
    self->processes_.clear();
    self->watchers_.notify();
}

awaitable<std::pair<error_code, sync_report>> sandbox_impl::await_closed(operation& op) {
    while (state_ != state::closed) {
        watchers_.add(op.wake());
        co_await op.pause();
    }
    co_return std::pair{close_error_, last_sync_};
}

} // namespace cofferdam::detail
