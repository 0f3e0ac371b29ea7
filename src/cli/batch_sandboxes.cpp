#include "cli/batch_sandboxes.hpp"

#include "base/text.hpp"

namespace cofferdam::cli {
namespace {

result result_of_closing(error_code error, sync_report report, bool stored) {
    result outcome;
    outcome.error = report.error;
    if (!error) {
        outcome.status = status::exited;
        outcome.exit_code = 0;
    }
    if (stored) {
        outcome.sync = std::move(report);
    }
    return outcome;
}

} // namespace

std::optional<std::string> batch_sandboxes::stored_for(const rpc::batch_line& line) const {
    if (!app_.defaults().stored || line.settings.workspace) {
        return std::nullopt;
    }
    return line.settings.tenant.empty() ? app_.defaults().tenant : line.settings.tenant;
}

std::string batch_sandboxes::admit(const rpc::batch_line& line) {
    if (line.closes) {
        return claimed_.erase(line.sandbox) > 0 ? "" : "there is no open sandbox " + quote(line.sandbox);
    }
    if (claimed_.contains(line.sandbox)) {
        return {};
    }
    const auto tenant = stored_for(line);
    for (const auto& [name, holder] : claimed_) {
        if (tenant && holder == tenant) {
            return "the sandbox " + quote(name) + " has the workspace of " + quote(*tenant) + "; use it, or close it";
        }
    }
    if (!line.sandbox.empty()) {
        if (claimed_.size() >= max_open_) {
            return "there is room for " + std::to_string(max_open_) +
                   " open sandboxes; close one, or change --max-sandboxes, --max-memory or --memory";
        }
        claimed_.emplace(line.sandbox, tenant);
    }
    return {};
}

bool batch_sandboxes::hold(rpc::batch_line& line) {
    auto& entry = sandboxes_[line.sandbox];
    if (!std::exchange(entry.busy, true)) {
        return false;
    }
    entry.waiting.push_back(std::move(line));
    ++held_;
    return true;
}

void batch_sandboxes::start(rpc::batch_line& line, std::function<void(error_code, result)> done) {
    auto& entry = sandboxes_.at(line.sandbox);
    if (line.closes) {
        entry.handle->async_close([&entry, done = std::move(done)](error_code error, sync_report report) {
            entry.handle.reset();
            done(error, result_of_closing(error, std::move(report), entry.stored));
        });
        return;
    }
    // Until a command has run, a line may correct a mistyped workspace. A line that names none must not run without it.
    if (!entry.handle || (!entry.has_run && !entry.stored && line.settings.workspace)) {
        entry.has_run = false;
        request template_request{app_.defaults()};
        if (line.settings.workspace) {
            template_request.stored_workspace(nullptr).workspace(*line.settings.workspace,
                                                                 app_.defaults().workspace_access);
        }
        if (!line.settings.tenant.empty()) {
            template_request.tenant(line.settings.tenant);
        }
        entry.stored = template_request.values().stored != nullptr;
        entry.handle = app_.runner().make_sandbox(std::move(template_request), limits_);
    }
    entry.handle->async_run(request{std::exchange(line.settings, {})},
                            [&entry, done = std::move(done)](error_code error, result outcome) {
                                entry.has_run = entry.has_run || outcome.sandboxed || error == errc::sandbox_lost;
                                done(error, std::move(outcome));
                            });
}

std::optional<rpc::batch_line> batch_sandboxes::next_after(const std::string& name) {
    auto& entry = sandboxes_.at(name);
    if (entry.waiting.empty()) {
        entry.busy = false;
        if (!entry.handle) {
            sandboxes_.erase(name);
        }
        return std::nullopt;
    }
    auto line = std::move(entry.waiting.front());
    entry.waiting.pop_front();
    --held_;
    return line;
}

awaitable<bool> batch_sandboxes::close_all() {
    // The first loop closes them concurrently, and the second collects the outcomes.
    for (auto& [name, entry] : sandboxes_) {
        entry.handle->async_close([](error_code, const sync_report&) {});
    }
    bool all_closed = true;
    for (auto& [name, entry] : sandboxes_) {
        const auto [error, report] = co_await entry.handle->async_close(with_error);
        warn_of_skipped(report);
        if (error) {
            print_message("closing the sandbox " + quote(name) + ": " + report.error);
            all_closed = false;
        }
    }
    co_return all_closed;
}

} // namespace cofferdam::cli
