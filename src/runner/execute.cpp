// What a run does in its container.

#include "base/background.hpp"
#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "runner/networking.hpp"
#include "runner/run.hpp"

#include <cstdio>

namespace cofferdam::detail {
namespace {

using namespace std::chrono_literals;
using verb = file_order::verb;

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

awaitable<void> run::execute(const pool_key& key) {
    op->throw_if_cancelled();
    if (!key.from->isolates()) {
        co_await home->gateway.audit().unsandboxed(id_, asked());
        add_warning(outcome_, unsandboxed_warning);
        home->log.warn(unsandboxed_warning);
        const std::function<void()> warn = warn_on_stderr;
        co_await offload(warn);
    }
    const auto carrier = tenure_ ? tenure_->link()->workspace_copier : sandbox.lock()->carrier();
    if (!carrier) {
        co_await work(key);
        co_return;
    }
    workspace_travels_ = true;
    co_await carrier->carry_in(errand());
    std::exception_ptr thrown;
    try {
        op->throw_if_cancelled();
        co_await work(key);
    } catch (const std::exception&) {
        thrown = std::current_exception();
    }
    co_await bring_changes_back(*carrier);
    if (thrown) {
        std::rethrow_exception(thrown);
    }
}

workspace_copier::errand run::errand() {
    return {home->settings, [this]() -> channel& { return next_channel(); }, op->wake(), make_plan(true)};
}

awaitable<void> run::bring_changes_back(workspace_copier& carrier) {
    condition_ = pool::condition::doubtful;
    const auto shared = sandbox.lock();
    if (shared && shared->ended()) {
        co_return;
    }
    if (shared ? shared->broken() : tenure_->link()->broken() || tenure_->link()->killed()) {
        add_warning(outcome_, "the command's changes to the workspace are lost with its container");
        co_return;
    }
    try {
        const auto warning = co_await carrier.carry_out(errand(), !shared);
        condition_ = pool::condition::concluded;
        add_warning(outcome_, warning);
    } catch (const failure& thrown) {
        error_ = error_ ? error_ : thrown.code();
        outcome_.error = thrown.what();
    }
}

awaitable<void> run::work(const pool_key& key) {
    if (manner_ == manner::on_files) {
        auto done =
            co_await perform_file_job(next_channel(), asked(), home->settings, op->wake(), make_plan(false), outcome_);
        condition_ = pool::condition::concluded;
        outcome_.sandboxed = key.from->isolates();
        files_ = std::move(done.report);
        if (done.error) {
            throw failure{done.error, files_.error};
        }
        co_return;
    }

    const auto& wanted = asked().files;
    std::vector<file_order> before;
    std::vector<file_order> afterwards;
    before.reserve(wanted.copied_in.size() + wanted.written.size());
    afterwards.reserve(wanted.collected.size() + wanted.copied_out.size());
    for (const auto& [source, folder] : wanted.copied_in) {
        before.emplace_back(verb::copy_in, folder, source.native());
    }
    for (const auto& [path, bytes] : wanted.written) {
        before.emplace_back(verb::write, path, bytes);
    }
    for (const auto& path : wanted.collected) {
        afterwards.emplace_back(verb::read, path, "", 0, UINT64_MAX);
    }
    for (const auto& [source, folder] : wanted.copied_out) {
        afterwards.emplace_back(verb::copy_out, source, folder.native());
    }

    for (auto& order : before) {
        const auto done = co_await transfer(std::move(order), true);
        if (done.error) {
            throw failure{done.error, done.report.error};
        }
        op->throw_if_cancelled();
    }
    co_await execute_command(key, !afterwards.empty());
    for (const auto& order : afterwards) {
        if (op->interrupted() || !execution_->concluded() || execution_->killed_container()) {
            add_warning(outcome_, "the run was stopped before " + quote(order.path) + " could be collected");
            break;
        }
        // That a command has not made a file is no failure of the run.
        auto done = co_await transfer(order, &order != &afterwards.back());
        add_warning(outcome_, done.report.error);
        if (!done.error && order.what == verb::read) {
            outcome_.files.insert_or_assign(order.path, std::move(done.report.data));
        }
    }
}

channel& run::next_channel() {
    condition_ = pool::condition::doubtful;
    if (tenure_) {
        return *tenure_->link();
    }
    lane_ = sandbox.lock()->open_lane();
    return *lane_;
}

execution::plan run::make_plan(bool more) {
    execution::plan how;
    more = more || workspace_travels_;
    how.base.more = more;
    how.keep_container = more || !tenure_ || tenure_->key().reusable || !tenure_->key().from->isolates();
    // A sandbox has more to lose, and other commands may be keeping its guest busy.
    how.guest_grace = tenure_ ? 1s : 3s;
    how.stop_timeout = home->settings.stop_timeout;
    how.cancelled = [this] { return op->interrupted(); };
    how.on_progress = [] {};
    return how;
}

awaitable<file_outcome> run::transfer(file_order order, bool more) {
    request::settings job;
    job.cwd = asked().cwd;
    job.file_size = asked().file_size;
    job.timeout = std::max(job.timeout, asked().timeout);
    describe_file_job(job, std::move(order), home->settings);
    result unused;
    auto done = co_await perform_file_job(next_channel(), job, home->settings, op->wake(), make_plan(more), unused);
    condition_ = more ? pool::condition::doubtful : pool::condition::concluded;
    warn_of_skipped(outcome_, done.report.skipped);
    co_return done;
}

void run::note_start(const pool_key& key) {
    outcome_.sandboxed = key.from->isolates();
    if (key.spec.workspace && !key.spec.workspace_read_only && !execution_->workspace_writable()) {
        add_warning(outcome_, unwritable_warning(key.spec, *key.spec.workspace));
    }
    tell(run_event::kind::started);
}

awaitable<void> run::execute_command(const pool_key& key, bool more) {
    auto how = make_plan(more);
    if (in_shell_) {
        how.base = *std::exchange(in_shell_, std::nullopt);
    } else {
        how.base.env = as_variables(asked().env);
        how.base.cwd = asked().cwd;
    }
    auto& link = next_channel();
    const auto tunnel = tenure_ ? open_tunnel(home, tenure_->link(), asked(), id_) : sandbox.lock()->tunnel();
    const run_token token{*home, asked(), id_, tunnel.get()};
    token.add_variables(how.base);
    how.streaming = manner_ == manner::streaming;
    if (manner_ == manner::background) {
        how.tap = [this](stream which, std::string_view bytes) {
            logs_[static_cast<std::size_t>(which)].append(bytes);
        };
    }
    how.on_progress = [this, &key] {
        if (execution_->started() && !std::exchange(started_, true)) {
            note_start(key);
        }
        watchers_.notify();
    };
    execution_ = std::make_unique<execution>(asked(), op->wake(), std::move(how));
    const scope_exit account{[&] {
        condition_ = execution_->concluded() && !more ? pool::condition::concluded : condition_;
        if (tunnel != nullptr) {
            outcome_.network_refusals = tunnel->take_refusals();
        }
    }};
    co_await execution_->run(link, outcome_);
    if (outcome_.status == status::cancelled) {
        error_ = asio::error::operation_aborted;
    }
}

} // namespace cofferdam::detail
