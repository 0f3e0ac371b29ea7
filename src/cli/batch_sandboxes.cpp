#include "cli/batch_sandboxes.hpp"

#include "base/text.hpp"

#include <boost/asio/as_tuple.hpp>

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

std::optional<std::string> batch_sandboxes::stored_for(const batch_line& line) const {
    if (!app_.defaults().stored || line.asked.workspace) {
        return std::nullopt;
    }
    return line.asked.tenant.empty() ? app_.defaults().tenant : line.asked.tenant;
}

std::string batch_sandboxes::admit(const batch_line& line) {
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
        if (claimed_.size() >= most_) {
            return "there is room for " + std::to_string(most_) +
                   " open sandboxes; close one, or change --max-sandboxes, --max-memory or --memory";
        }
        claimed_.emplace(line.sandbox, tenant);
    }
    return {};
}

bool batch_sandboxes::hold(batch_line& line) {
    auto& one = sandboxes_[line.sandbox];
    if (!std::exchange(one.busy, true)) {
        return false;
    }
    one.waiting.push_back(std::move(line));
    ++held_;
    return true;
}

void batch_sandboxes::start(batch_line& line, std::function<void(error_code, result)> done) {
    auto& one = sandboxes_.at(line.sandbox);
    if (line.closes) {
        one.place->async_close([&one, done = std::move(done)](error_code error, sync_report report) {
            one.place.reset();
            done(error, result_of_closing(error, std::move(report), one.stored));
        });
        return;
    }
    // A workspace that was mistyped can be put right. Lines that name none must not run without it.
    if (!one.place || (!one.has_run && !one.stored && line.asked.workspace)) {
        one.has_run = false;
        request model{app_.defaults()};
        if (line.asked.workspace) {
            model.stored_workspace(nullptr).workspace(*line.asked.workspace, app_.defaults().workspace_access);
        }
        if (!line.asked.tenant.empty()) {
            model.tenant(line.asked.tenant);
        }
        one.stored = model.values().stored != nullptr;
        one.place = app_.runner().make_sandbox(std::move(model), limits_);
    }
    one.place->async_run(request{std::exchange(line.asked, {})},
                         [&one, done = std::move(done)](error_code error, result outcome) {
                             one.has_run = one.has_run || outcome.sandboxed || error == errc::sandbox_lost;
                             done(error, std::move(outcome));
                         });
}

std::optional<batch_line> batch_sandboxes::next_after(const std::string& name) {
    auto& one = sandboxes_.at(name);
    if (one.waiting.empty()) {
        one.busy = false;
        if (!one.place) {
            sandboxes_.erase(name);
        }
        return std::nullopt;
    }
    auto line = std::move(one.waiting.front());
    one.waiting.pop_front();
    --held_;
    return line;
}

awaitable<bool> batch_sandboxes::close_all() {
    // All at once, and then each is asked how it went.
    for (auto& [name, one] : sandboxes_) {
        one.place->async_close([](error_code, const sync_report&) {});
    }
    bool all_well = true;
    for (auto& [name, one] : sandboxes_) {
        const auto [error, report] = co_await one.place->async_close(asio::as_tuple(asio::use_awaitable));
        warn_of_skipped(report);
        if (error) {
            say("closing the sandbox " + quote(name) + ": " + report.error);
            all_well = false;
        }
    }
    co_return all_well;
}

} // namespace cofferdam::cli
