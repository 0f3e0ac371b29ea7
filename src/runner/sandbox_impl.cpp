#include "runner/sandbox_impl.hpp"

#include "base/scope_exit.hpp"
#include "connection/saved_folders.hpp"
#include "request/overlay.hpp"
#include "runner/networking.hpp"
#include "runner/run.hpp"
#include "runner/validation.hpp"

#include <bit>

namespace cofferdam::detail {

using namespace std::chrono_literals;

sandbox_impl::activity::activity(std::shared_ptr<sandbox_impl> sandbox, kind type)
    : sandbox_(std::move(sandbox)), type_(type) {
    if (sandbox_) {
        ++sandbox_->activities_;
        sandbox_->work_activities_ += type_ == kind::work ? 1 : 0;
        sandbox_->snapshot_activities_ += type_ == kind::snapshot ? 1 : 0;
    }
    if (sandbox_ && type_ == kind::work && sandbox_->waiting_uses_ > 0) {
        // A command in progress may need this one in order to end. So held work goes on after 1, 2, 4 and more
        // seconds, until one such period is longer than the commands.
        const auto waited = std::chrono::floor<std::chrono::seconds>(clock::now() - sandbox_->waiting_since_);
        held_until_ = sandbox_->waiting_since_ + 1s * std::bit_ceil(static_cast<unsigned>(waited.count()) + 1);
        ++sandbox_->held_activities_;
    }
}

awaitable<void> sandbox_impl::activity::wait_for_turn(operation& op) {
    if (held_until_) {
        co_await op.wait_until(sandbox_->state_changes_, [this] { return sandbox_->waiting_uses_ == 0; }, *held_until_);
        held_until_.reset();
        --sandbox_->held_activities_;
    }
}

sandbox_impl::activity::~activity() {
    if (sandbox_) {
        --sandbox_->activities_;
        sandbox_->work_activities_ -= type_ == kind::work ? 1 : 0;
        sandbox_->held_activities_ -= held_until_ ? 1 : 0;
        sandbox_->snapshot_activities_ -= type_ == kind::snapshot ? 1 : 0;
        sandbox_->last_active_ = clock::now();
        sandbox_->process_output_seen_ = sandbox_->total_process_output();
        if (sandbox_->snapshot_activities_ > 0) {
            sandbox_->state_changes_.notify();
        }
    }
}

sandbox_impl::exclusive_use::~exclusive_use() {
    if (holds_work_back_) {
        sandbox_.in_exclusive_use_ = false;
        sandbox_.multiplexer_->set_paused(false);
        sandbox_.state_changes_.notify();
    }
}

awaitable<void> sandbox_impl::exclusive_use::acquire(operation& op) {
    const auto deadline = after(sandbox_.runner->config.snapshot_timeout);
    const auto unused = [this] {
        return sandbox_.end_reason_ ||
               (sandbox_.work_activities_ == sandbox_.held_activities_ && !sandbox_.in_exclusive_use_);
    };
    if (sandbox_.waiting_uses_++ == 0) {
        sandbox_.waiting_since_ = clock::now();
    }
    const scope_exit stop_waiting{[this] {
        --sandbox_.waiting_uses_;
        sandbox_.state_changes_.notify();
    }};
    const bool in_time = co_await op.wait_until(sandbox_.state_changes_, unused, deadline);
    sandbox_.throw_if_ended();
    if (!in_time) {
        throw std::runtime_error{"the sandbox's commands did not end in time"};
    }
    sandbox_.waiting_since_ = clock::now();
    holds_work_back_ = sandbox_.in_exclusive_use_ = true;
    sync_lock_.emplace(sandbox_.sync_mutex_, sandbox_.runner->strand);
    co_await sync_lock_->acquire(op);
    sandbox_.close_if_lost({});
    sandbox_.throw_if_ended();
}

sandbox_impl::sandbox_impl(std::shared_ptr<runner_impl> owner, request template_request, const sandbox_options& limits)
    : runner(std::move(owner)), original_template(std::move(template_request)),
      command_defaults(only(original_template, {setting_scope::container, setting_scope::command})), limits_(limits),
      opening_op_(std::make_shared<operation>(runner->strand)) {
    // These durations are clamped so that no deadline overflows.
    for (auto* time : {&limits_.idle_timeout, &limits_.lifetime}) {
        *time = std::min<std::chrono::milliseconds>(*time, std::chrono::years{10});
    }
    if (limits_.cpu_budget) {
        limits_.cpu_budget = std::min<std::chrono::milliseconds>(*limits_.cpu_budget, std::chrono::years{10});
    }
}

void sandbox_impl::throw_if_ended() const {
    if (end_reason_) {
        throw failure{*end_reason_};
    }
}

void sandbox_impl::throw_if_shut_down() const {
    if (state_ == state::unopened || runner->closing_sandboxes()) {
        runner->throw_if_shut_down();
    }
}

void sandbox_impl::set_state(state next) {
    state_ = next;
    state_changes_.notify();
}

awaitable<void> sandbox_impl::prepare() {
    throw_if_ended();
    if (prepared_) {
        co_return;
    }
    validate_sandbox(original_template.values(), limits_);
    auto resolved = original_template.values();
    auto workspace = co_await resolve_request_workspace(resolved);
    if (!std::exchange(prepared_, true)) {
        resolved_template_ = std::move(resolved);
        // A sandbox is never reset, so it can take any container that was started ahead.
        resolved_template_.isolation = isolation::fresh;
        workspace_ = std::move(workspace);
    }
}

awaitable<void> sandbox_impl::pass_gate(operation& op, policy::action what, std::string operand,
                                        std::string approval_token) {
    request subject;
    request_access::values_of(subject) = resolved_template_;
    request_access::values_of(subject).input.reset();
    subject.approval_token(std::move(approval_token));
    return runner->gateway.pass_action(op, id, what, std::move(operand), std::move(subject));
}

void sandbox_impl::become_fork(const sandbox_impl& parent, fork_origin origin) {
    prepared_ = true;
    resolved_template_ = parent.resolved_template_;
    origin_ = std::move(origin);
}

awaitable<void> sandbox_impl::ensure_open(operation& op, std::string approval_token) {
    throw_if_ended();
    if (state_ == state::unopened) {
        op.throw_if_cancelled();
        state_ = state::opening;
        const auto& own_token = resolved_template_.approval_token;
        opening_token_ = own_token + (own_token.empty() || approval_token.empty() ? "" : " ") + approval_token;
        work_id_ = runner->register_work(opening_op_, [weak = weak_from_this()](shutdown_mode mode) {
            if (const auto self = weak.lock()) {
                self->on_shutdown(mode);
            }
        });
        spawn(runner->strand, open(shared_from_this()), [self = shared_from_this()](const failure& cause) {
            self->open_failure_ = cause;
            self->set_state(state::unopened);
        });
    }
    co_await op.wait_until(state_changes_, [this] { return state_ != state::opening && !in_exclusive_use_; });
    throw_if_ended();
    if (state_ != state::open) {
        throw failure{*open_failure_};
    }
}

awaitable<void> sandbox_impl::open(std::shared_ptr<sandbox_impl> self) {
    std::exception_ptr thrown;
    try {
        co_await self->lease_container();
    } catch (...) {
        thrown = std::current_exception();
    }
    if (thrown) {
        const auto container =
            std::exchange(self->has_run_a_job_, false) ? container_state::unknown : container_state::unused;
        co_await self->release_lease(container, true);
        std::rethrow_exception(thrown);
    }
    self->close_error_ = {};
    self->last_active_ = self->opened_at_ = self->last_poll_ = clock::now();
    self->end_of_life_ = after(self->limits_.lifetime);
    co_await self->announce(run_event::kind::sandbox_opened);
    self->set_state(state::open);
    self->poll_usage();
    self->check_time_limits();
}

awaitable<void> sandbox_impl::lease_container() {
    lease_.emplace(*runner, *opening_op_, resolved_template_, work_id_, id, container_lease::holder::sandbox);
    lease_->use_approval(opening_token_);
    // The policy has allowed a fork before its parent's files were saved.
    if (origin_) {
        lease_->ask_for_key(origin_->key);
    } else {
        co_await pass_gate(*opening_op_, policy::action::open_sandbox, {}, opening_token_);
    }
    const std::function<void()> unobserved;
    co_await lease_->acquire(workspace_, unreported_, unobserved);
    if (!key().engine->capabilities().isolates) {
        throw failure{errc::engine_unavailable, "a sandbox needs a container engine; the host cannot stand in for one"};
    }
    const auto& connection = lease_->connection();
    // The sandbox must close, and bring its workspace back, before the engine ends the container.
    if (const auto max_age = key().engine->capabilities().max_container_age) {
        limits_.lifetime =
            std::min(limits_.lifetime, std::chrono::floor<std::chrono::milliseconds>(*max_age - connection->age()));
    }
    co_await restore_folders();
    tunnel_ = open_tunnel(runner, connection, resolved_template_, id);
    copier_ = connection->copier();
    // The guest's own limit matters only if the host has stopped.
    const protocol::become_sandbox for_guest{
        static_cast<std::uint64_t>((limits_.lifetime + 1min).count()),
        static_cast<std::uint64_t>(std::chrono::microseconds{limits_.cpu_budget.value_or(0ms)}.count())};
    multiplexer_ = std::make_shared<multiplexer>(runner->strand, connection, for_guest, [weak = weak_from_this()] {
        if (const auto self = weak.lock()) {
            self->on_news_from_guest();
        }
    });
}

awaitable<void> sandbox_impl::restore_folders() {
    auto& connection = *lease_->connection();
    has_run_a_job_ = origin_ || connection.has_saved_home;
    if (origin_) {
        const auto mounts = std::exchange(origin_->mounts, {});
        co_await restore_mounts(connection, context_for(*opening_op_), mounts);
    } else if (connection.has_saved_home) {
        co_await restore_home(connection, context_for(*opening_op_), key().spec);
    }
}

awaitable<void> sandbox_impl::release_fork_image() {
    const auto origin = std::exchange(origin_, std::nullopt);
    if (auto* images = runner->engine->images(); origin && images != nullptr) {
        // An engine keeps an image that has a container, and a fork that has not opened may have left one in the pool.
        if (auto& pool = runner->pool(); !origin->key.spec.hardening.read_only_root && pool.has_any(origin->key)) {
            pool.replace_image(origin->key.spec.image);
            co_await wait_until(pool.changes(), [&] { return !pool.has_any(origin->key); });
        }
        co_await images->release_fork(origin->key.spec.image);
    }
}

job_context sandbox_impl::context_for(operation& op) const {
    return {op, {guest_timeout, runner->config.stop_timeout}};
}

copy_context sandbox_impl::copy_context_for(operation& op, std::unique_ptr<channel>& link) {
    copy_context context{runner->config, [this, &link]() -> channel& { return *(link = multiplexer_->open_channel()); },
                         context_for(op)};
    context.disk = resolved_template_.disk;
    return context;
}

awaitable<void> sandbox_impl::push_workspace(operation& op) {
    if (copier_) {
        std::unique_ptr<channel> link;
        const auto warnings = co_await copier_->push_changes(copy_context_for(op, link));
        keep_warnings(warnings);
    }
}

awaitable<std::optional<std::string>> sandbox_impl::home_for_snapshot(operation& op) {
    std::string home;
    // With `as_built`, the home folder is a part of the root.
    if (!key().spec.as_built) {
        const auto link = open_channel();
        home = co_await save_home(*link, context_for(op), runner->config, key().spec.workspace_mount);
    }
    auto& has_saved_home = lease_->connection()->has_saved_home;
    has_saved_home = has_saved_home || !home.empty();
    co_return has_saved_home ? std::optional{std::move(home)} : std::nullopt;
}

std::unique_ptr<channel> sandbox_impl::open_channel() {
    close_if_lost({});
    throw_if_ended();
    return multiplexer_->open_channel();
}

std::unique_ptr<channel> sandbox_impl::open_channel_for_fetch(std::uint64_t run_id) {
    return pending_fetches_.contains(run_id) && !container_lost() ? multiplexer_->open_channel() : open_channel();
}

void sandbox_impl::end_pending_fetch(std::uint64_t run_id) {
    if (pending_fetches_.erase(run_id) > 0) {
        state_changes_.notify();
    }
}

awaitable<void> sandbox_impl::wait_for_pending_fetches() {
    for (const auto& [run_id, stop] : pending_fetches_) {
        stop();
    }
    // At the end of its lifetime, the guest empties the scratch folders by itself a minute later.
    co_await wait_until(state_changes_, [this] { return pending_fetches_.empty(); }, after(45s));
    pending_fetches_.clear();
}

void sandbox_impl::keep_warnings(const std::vector<run_warning>& warnings) {
    constexpr std::size_t most_kept = 64;
    constexpr std::array kept{
        warning_code::workspace_conflict, warning_code::host_version_kept, warning_code::workspace_changes_lost,
        warning_code::hard_links_split,   warning_code::disk_limit,        warning_code::background_killed};
    for (const auto& warning : warnings) {
        if (std::ranges::count(kept, warning.code) != 0 && unreported_.warnings.size() < most_kept) {
            unreported_.warnings.push_back(warning);
        }
    }
}

void sandbox_impl::report_result(const result& outcome) {
    if (state_ == state::open) {
        report_.usage.peak_memory_bytes = std::max(report_.usage.peak_memory_bytes, outcome.peak_memory_bytes);
    }
    if (lease_) {
        lease_->report(outcome);
        runner->wake_scheduler();
    }
}

void sandbox_impl::add_process(std::shared_ptr<run> process) {
    constexpr long ended_processes_kept = 32;
    auto surplus = std::ranges::count_if(processes_, &run::done) - ended_processes_kept;
    std::erase_if(processes_, [&](const auto& listed) { return listed->done() && surplus-- > 0; });
    processes_.push_back(std::move(process));
}

awaitable<sync_report> sandbox_impl::sync(operation& op) {
    async_lock lock{sync_mutex_, runner->strand};
    co_await lock.acquire(op);
    throw_if_ended();
    sync_report report;
    if (state_ == state::open) {
        const auto pull_error = co_await pull_workspace(pull_mode::keep_running);
        // What did come back is stored even if something else did not.
        report = co_await lease_->sync_while_running();
        report.error = pull_error.empty() ? report.error : pull_error;
    }
    co_return report;
}

awaitable<std::string> sandbox_impl::pull_workspace(pull_mode mode) {
    if (!copier_ || copier_->read_only()) {
        co_return "";
    }
    if (container_lost()) {
        co_return "the sandbox is lost, and with it any changes to the workspace since its last command ended";
    }
    std::unique_ptr<channel> link;
    operation op{runner->strand};
    try {
        const auto warnings = co_await copier_->pull_changes(copy_context_for(op, link), mode);
        keep_warnings(warnings);
    } catch (const std::exception& thrown) {
        co_return thrown.what();
    }
    co_return "";
}

void sandbox_impl::close_if_lost(const std::string& cause) {
    if (multiplexer_ && container_lost()) {
        begin_close(sandbox_end::lost,
                    "the sandbox is lost, with its processes: " + (cause.empty() ? "its container has ended" : cause));
    }
}

void sandbox_impl::on_shutdown(shutdown_mode mode) {
    if (mode == shutdown_mode::cancel || work_activities_ + snapshot_activities_ == 0) {
        begin_close(sandbox_end::shutdown, "the sandbox was closed by the runner's shutdown");
    }
}

void sandbox_impl::close_if_drained() {
    if (runner->closing_sandboxes()) {
        on_shutdown(shutdown_mode::drain);
    }
}

void sandbox_impl::begin_close(sandbox_end cause, const std::string& reason) {
    if (end_reason_) {
        return;
    }
    end_reason_.emplace(cause == sandbox_end::lost ? errc::sandbox_lost : errc::sandbox_closed, reason);
    report_.cause = cause;
    report_.reason = reason;
    if (multiplexer_) {
        multiplexer_->fail_ports(end_reason_->code());
    }
    opening_op_->cancel(asio::cancellation_type::terminal);
    spawn(runner->strand, close(shared_from_this()), [self = shared_from_this()](const failure& thrown) {
        self->close_error_ = errc::stop_unconfirmed;
        self->last_sync_.error = thrown.what();
        self->set_state(state::closed);
        self->runner->unregister_work(self->work_id_);
    });
}

awaitable<void> sandbox_impl::close(std::shared_ptr<sandbox_impl> self) {
    co_await wait_until(self->state_changes_, [&] { return self->state_ != state::opening; });
    async_lock lock{self->sync_mutex_, self->runner->strand};
    co_await lock.acquire();
    if (self->state_ == state::open) {
        co_await self->close_container();
    }
    co_await self->release_fork_image();
    self->processes_.clear();
    self->set_state(state::closed);
}

awaitable<void> sandbox_impl::close_container() {
    co_await wait_for_pending_fetches();
    co_await halt_processes();
    const auto pull_error = co_await pull_workspace(pull_mode::last);
    const auto exit = co_await multiplexer_->close();
    tunnel_.reset();
    co_await release_lease(container_state::between_jobs, exit.gone);
    if (!pull_error.empty()) {
        close_error_ = errc::sync_failed;
        last_sync_.error = pull_error;
        runner->report_failed_sync(pull_error);
    }
    result left;
    add_warnings(left, take_warnings());
    last_sync_.warning = std::move(left.warning);
    if (!last_sync_.warning.empty()) {
        runner->log.warn(last_sync_.warning);
    }
    if (!exit.gone) {
        close_error_ = errc::stop_unconfirmed;
        last_sync_.error = "the sandbox may still be running: " + exit.message;
    }
}

awaitable<void> sandbox_impl::release_lease(container_state container, bool processes_stopped) {
    lease_->release_container(container);
    const auto report = co_await lease_->release_workspace(processes_stopped);
    last_sync_ = report.value_or(sync_report{});
    if (processes_stopped && !last_sync_.error.empty()) {
        close_error_ = errc::sync_failed;
        runner->report_failed_sync(last_sync_.error);
    }
    // This comes first, so that an observer never counts more sandboxes as open than the limit allows.
    if (state_ == state::open) {
        lease_->report(report_.usage);
        co_await announce(run_event::kind::sandbox_closed);
    }
    lease_->release_admission();
    co_await release_fork_image();
    runner->unregister_work(work_id_);
}

awaitable<error_code> sandbox_impl::wait_until_closed(operation& op, sync_report& report) {
    co_await op.wait_until(state_changes_, [this] { return state_ == state::closed; });
    report = last_sync_;
    co_return close_error_;
}

} // namespace cofferdam::detail
