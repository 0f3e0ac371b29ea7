#include "runner/container_lease.hpp"

#include "base/background.hpp"
#include "base/guarded_path.hpp"
#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "connection/outcome.hpp"
#include "connection/workspace_copier.hpp"
#include "posix/paths.hpp"
#include "runner/mounts.hpp"
#include "runner/validation.hpp"
#include "workspace/workspace_key.hpp"

namespace cofferdam::detail {
namespace {

using namespace std::chrono_literals;

/// A container that has been idle for longer is pinged before it gets a job, because a job that it may have received
/// cannot be tried again. A kill from outside takes longer than this to complete.
constexpr auto idle_time_without_ping = 20ms;

host_folder resolve_workspace_in_root(const request::settings& settings) {
    auto found = resolve_workspace(*settings.workspace);
    if (settings.workspace_root) {
        const auto root = resolve_workspace(*settings.workspace_root).path;
        if (!within(found.path, root)) {
            throw failure{errc::invalid_request,
                          "the workspace " + quote(settings.workspace->native()) + " is outside " + quote(root)};
        }
        // The workspace could otherwise be a part of a guarded folder.
        require_no_guarded_path(root, "the workspace");
    }
    return found;
}

} // namespace

awaitable<std::optional<host_folder>> resolve_workspace_off_strand(std::optional<std::filesystem::path> path) {
    std::optional<host_folder> found;
    if (path) {
        const std::function<void()> resolve = [&] { found = resolve_workspace(*path); };
        co_await offload(resolve);
    }
    co_return found;
}

awaitable<std::optional<host_folder>> resolve_request_workspace(request::settings& settings) {
    co_await resolve_mounts(settings);
    std::optional<host_folder> found;
    if (settings.workspace) {
        const std::function<void()> resolve = [&] { found = resolve_workspace_in_root(settings); };
        co_await offload(resolve);
    }
    if (found || settings.stored) {
        settings.workspace =
            found ? found->path : settings.stored->folder_of({settings.tenant, settings.workspace_name}).native();
        require_no_guarded_path(*settings.workspace, "the workspace");
    }
    co_return found;
}

container_lease::container_lease(runner_impl& runner, operation& op, const request::settings& settings,
                                 std::uint64_t id, std::string name, holder held_by)
    : runner_(runner), op_(op), settings_(settings), name_(std::move(name)) {
    admission_.id = id;
    admission_.is_sandbox = held_by == holder::sandbox;
    admission_.sandbox_id = admission_.is_sandbox ? name_ : std::string_view{};
}

awaitable<void> container_lease::acquire(std::optional<host_folder> workspace, result& outcome,
                                         std::function<void()> on_admitted) {
    admission_.on_change = [this, on_admitted = std::move(on_admitted)] {
        if (admission_.state == admission::state::admitted && on_admitted) {
            on_admitted();
        }
        op_.changes().notify();
    };
    if (runner_.admission_awaits_probe()) {
        co_await runner_.describe_engine(op_);
    }
    co_await wait_in_queue(outcome);
    if (workspace_lock_) {
        const bool for_writing = settings_.workspace_access == access::read_write;
        const auto warning = co_await workspace_lock_->check_out(for_writing);
        must_sync_ = for_writing;
        add_warning(outcome, warning_code::workspace_check_out, warning);
        workspace = co_await resolve_workspace_off_strand(settings_.workspace);
    }
    if (!key_.engine) {
        key_ = co_await runner_.choose_key(op_, settings_, workspace, python_);
    }
    if (workspace && key_.spec.workspace_per_run()) {
        plan_copy(*workspace);
    }
    co_await pull_and_wait_for_container();
    add_warnings(outcome, claim_.connection->warnings());
}

void container_lease::plan_copy(const host_folder& workspace) {
    if (key_.spec.workspace_read_only && key_.engine->capabilities().mounts_without_atime &&
        key_.spec.runtime.empty()) {
        auto keeping = key_;
        keeping.spec.workspace = workspace;
        if (runner_.pool().has_free(keeping) || runner_.copy_costs().claim_container(workspace)) {
            key_ = std::move(keeping);
            return;
        }
    }
    own_copier_ = std::make_shared<workspace_copier>(make_spec(settings_, workspace), true);
    own_copier_->serve_one_run();
}

awaitable<void> container_lease::pull_and_wait_for_container() {
    auto& puller = runner_.puller();
    const auto& image = key_.spec.image;
    if (key_.engine->capabilities().isolates && puller.must_pull_before_start(image)) {
        co_await pass_gate_for_pull();
        co_await puller.pull_before_start(op_, image);
    }
    // Only a failed start shows that the image is missing, so a run whose image is there asks the engine nothing more.
    const auto asked_at = clock::now();
    auto start_failure = co_await wait_for_container();
    if (start_failure && puller.can_remedy(*start_failure, image)) {
        co_await pass_gate_for_pull();
        co_await puller.pull_missing(op_, image, asked_at);
        start_failure = co_await wait_for_container();
    }
    if (start_failure) {
        co_await runner_.throw_start_failure(op_, *start_failure);
    }
}

awaitable<void> container_lease::pass_gate_for_pull() {
    return runner_.puller().pass_gate(op_, name_, key_.spec.image, settings_, approval_token_);
}

std::chrono::milliseconds container_lease::queue_timeout() const {
    return settings_.queue_timeout.value_or(runner_.config.admission.queue_timeout);
}

awaitable<void> container_lease::wait_in_queue(result& outcome) {
    // A run that is too large only for the default that the engine's RAM gives is admitted alone.
    const auto max_memory = std::max(runner_.admission().max().memory, runner_.first_max_memory());
    if (const auto memory = settings_.memory.value_or(0); memory > max_memory) {
        throw failure{errc::invalid_request, "the memory limit of " + std::to_string(memory) +
                                                 " bytes is above the runner's total, max_memory, of " +
                                                 std::to_string(max_memory)};
    }
    const auto entered = clock::now();
    const scope_exit record_wait{[&] { outcome.queued = time_since(entered); }};
    admission_.deadline = after(queue_timeout());
    // The lock comes before admission, so that a run that waits for its workspace keeps no other run out.
    if (settings_.stored && !key_.spec.workspace_per_run()) {
        workspace_lock_.emplace(
            workspaces_impl::of(*settings_.stored), workspace::key_of({settings_.tenant, settings_.workspace_name}),
            op_, settings_.workspace_access == access::read_only ? lock_mode::shared : lock_mode::exclusive);
        co_await runner_.queue_for_lock(workspace_lock_->must_wait(),
                                        workspace_lock_->acquire(op_, admission_.deadline));
    }
    co_await wait_for_admission();
    runner_.metrics->update([&](stats& current) { record(current.queue_time, clock::now() - entered); });
}

awaitable<void> container_lease::wait_for_admission() {
    admission_.settings = &settings_;
    if (const auto reason = runner_.admission().reason_to_refuse(admission_); !reason.empty()) {
        throw failure{errc::quota_exceeded, reason};
    }
    runner_.admission().enter(admission_);
    runner_.on_queue_changed();
    const auto left_queue = [this] { return admission_.state != admission::state::queued; };
    const bool in_time = co_await op_.wait_until(op_.changes(), left_queue, admission_.deadline);
    op_.throw_if_cancelled();
    if (admission_.state == admission::state::rejected) {
        throw runner_.queue_full();
    }
    if (!in_time) {
        const auto reason = runner_.admission().reason_for_holding(admission_);
        const auto text = "the run was not admitted within " + to_text(queue_timeout());
        throw reason.empty() ? failure{errc::queue_timeout, text} : failure{errc::quota_exceeded, text + ": " + reason};
    }
}

awaitable<std::optional<failure>> container_lease::wait_for_container() {
    const auto began = clock::now();
    // A start has a deadline of its own. This one is for a pool that has no room.
    const auto start_allowance = after(runner_.config.start_timeout) - began + 1s;
    const auto deadline = std::max(admission_.deadline, began) + start_allowance;
    claim_.rank = admission_.rank;
    for (bool alive = false; !alive;) {
        // From the second round on, this gives back the container that cannot be used.
        runner_.pool().release(claim_, container_state::unknown);
        image_watch::note_changes(key_);
        runner_.pool().request(claim_, key_);
        const auto answered = [this] { return claim_.connection || claim_.start_failure; };
        const bool in_time = co_await op_.wait_until(claim_.changes, answered, deadline);
        if (!in_time) {
            throw failure{errc::queue_timeout, "no container became free for the run in time"};
        }
        if (claim_.start_failure) {
            co_return std::exchange(claim_.start_failure, std::nullopt);
        }
        alive = claim_.idle_time < idle_time_without_ping;
        if (!alive) {
            alive = co_await claim_.connection->ping();
        }
        if (alive) {
            alive = co_await runner_.images->is_current(op_, key_, claim_.connection, runner_.config.probe_timeout);
            if (!alive) {
                runner_.pool().replace_image(key_.spec.image);
            }
        }
    }
    runner_.metrics->update([&](stats& current) {
        record(current.container_time, clock::now() - began);
        ++(claim_.waited_for_start ? current.warm_misses : current.warm_hits);
    });
    co_return std::nullopt;
}

awaitable<sync_report> container_lease::sync_while_running() {
    sync_report report;
    if (must_sync_) {
        report = co_await workspace_lock_->sync(false);
    }
    co_return report;
}

void container_lease::release_container(container_state state) {
    runner_.pool().release(claim_, state);
    if (own_copier_ && own_copier_->could_be_kept()) {
        runner_.copy_costs().record(own_copier_->folder(), own_copier_->size());
    }
    // The remaining steps may take a while, and a run that has given up must not be admitted meanwhile.
    if (admission_.state == admission::state::queued) {
        release_admission();
    }
}

awaitable<std::optional<sync_report>> container_lease::release_workspace(bool processes_stopped) {
    std::optional<sync_report> report;
    if (must_sync_ && processes_stopped) {
        report = co_await workspace_lock_->sync(true);
    } else if (must_sync_) {
        report.emplace().error = "the workspace's changes were not stored, since the command may still be running";
    }
    workspace_lock_.reset();
    co_return report;
}

void container_lease::release_admission() {
    runner_.admission().leave(admission_);
    runner_.on_queue_changed();
}

} // namespace cofferdam::detail
