#include "cli/batch_sandboxes.hpp"

#include "base/text.hpp"
#include "engine/image_name.hpp"
#include "rpc/request_json.hpp"
#include "scheduler/admission.hpp"

#include <boost/asio/post.hpp>

namespace cofferdam::cli {
namespace {

/// Returns the result of a line that runs no command.
result result_without_command(error_code error, std::string cause) {
    result outcome;
    outcome.error = std::move(cause);
    if (!error) {
        outcome.status = status::exited;
        outcome.exit_code = 0;
    }
    return outcome;
}

/// Returns the template request for the sandbox that `line` opens, but for the line's workspace and tenant.
request::settings template_for(const rpc::batch_line& line, const request::settings& defaults) {
    auto settings = rpc::request_from_json(line.container_fields, defaults);
    if (line.names_user) {
        settings.user = line.settings.user;
    }
    settings.priority = line.settings.priority;
    settings.queue_timeout = line.settings.queue_timeout;
    return settings;
}

} // namespace

batch_sandboxes::batch_sandboxes(application& app, const invocation& args)
    : app_(app), max_open_(args.max_sandboxes), max_memory_(args.runner_options.admission.max_memory),
      limits_(args.sandbox) {}

awaitable<void> batch_sandboxes::learn_max_memory() {
    if (!max_memory_) {
        const auto [error, info] = co_await app_.runner().async_probe(with_error);
        if (!error) {
            max_memory_ = default_memory_limit(info.memory_bytes != 0 ? info.memory_bytes : local_memory());
        }
    }
}

std::optional<std::string> batch_sandboxes::stored_for(const rpc::batch_line& line) const {
    if (!app_.defaults().stored || line.settings.workspace) {
        return std::nullopt;
    }
    return line.settings.tenant.empty() ? app_.defaults().tenant : line.settings.tenant;
}

std::string batch_sandboxes::check_room(bool opens_sandbox, std::uint64_t memory, std::uint64_t awaited_memory) const {
    std::uint64_t held = 0;
    for (const auto& [name, claimed] : claimed_) {
        held += claimed.memory;
    }
    // Sandboxes must leave enough for one run with the options' limit, though one sandbox is always allowed.
    const auto one_run = app_.defaults().memory.value_or(0);
    const auto room = std::max(max_memory_.value_or(default_memory_limit(local_memory())), 2 * one_run);
    const bool fits = held == 0 || held + memory + (opens_sandbox ? one_run : 0) <= room;
    if (opens_sandbox && awaited_memory > one_run && held + memory + awaited_memory > room) {
        return "this sandbox would leave too little memory for an earlier line that still waits; change --max-memory";
    }
    if (opens_sandbox && (!fits || claimed_.size() >= max_open_)) {
        return "there is room for " + std::to_string(claimed_.size()) +
               " open sandboxes; close one, or change --max-sandboxes, --max-memory or --memory";
    }
    return fits ? "" : "the open sandboxes leave too little memory for this line; close one, or change --max-memory";
}

std::string batch_sandboxes::admit(const rpc::batch_line& line, std::uint64_t awaited_memory) {
    if (claimed_.contains(line.sandbox)) {
        if (line.closes) {
            claimed_.erase(line.sandbox);
        }
        return {};
    }
    if (line.closes || !line.snapshot.empty()) {
        return "there is no open sandbox " + quote(line.sandbox);
    }
    const auto tenant = stored_for(line);
    for (const auto& [name, claimed] : claimed_) {
        if (tenant && claimed.stored_tenant == tenant) {
            return "the sandbox " + quote(name) + " has the workspace of " + quote(*tenant) + "; use it, or close it";
        }
    }
    const bool opens_sandbox = !line.sandbox.empty();
    const auto memory = (opens_sandbox ? template_for(line, app_.defaults()).memory : line.settings.memory).value_or(0);
    auto refusal = check_room(opens_sandbox, memory, awaited_memory);
    if (opens_sandbox && refusal.empty()) {
        claimed_.emplace(line.sandbox, claim{tenant, memory});
    }
    return refusal;
}

std::vector<batch_turns::resource> batch_sandboxes::resources_of(const rpc::batch_line& line) const {
    std::vector<batch_turns::resource> resources;
    if (!line.sandbox.empty()) {
        resources.push_back({"sandbox " + line.sandbox});
    }
    const auto claimed = claimed_.find(line.sandbox);
    if (const auto tenant = claimed != claimed_.end() ? claimed->second.stored_tenant : stored_for(line)) {
        resources.push_back(
            {"workspace " + *tenant, line.sandbox.empty() && line.settings.workspace_access == access::read_only});
    }
    // A line that starts from a snapshot's name gets the image that the lines before it have saved there.
    const bool saves = !line.snapshot.empty();
    resources.push_back({"image " + with_default_tag(saves ? line.snapshot : line.settings.image), !saves});
    return resources;
}

void batch_sandboxes::prepare(named_sandbox& entry, const rpc::batch_line& line) {
    auto& settings = entry.opened_with;
    if (entry.handle) {
        rpc::check_same_container(line.container_fields, settings);
        // The library would take an empty user as one that is left out, and run the command as the sandbox's.
        if (line.names_user && line.settings.user.empty() && !settings.user.empty()) {
            throw std::invalid_argument{"the sandbox was opened with another user; name one, or leave user out"};
        }
        // Until a command has run, a line may correct a mistyped workspace. A line that names none must not run without
        // it.
        if (entry.has_run || settings.stored || !line.settings.workspace) {
            return;
        }
    } else {
        settings = template_for(line, app_.defaults());
    }
    if (line.settings.workspace) {
        settings.workspace = line.settings.workspace;
        settings.stored = nullptr;
    }
    settings.tenant = line.settings.tenant.empty() ? app_.defaults().tenant : line.settings.tenant;
    entry.has_run = false;
    entry.handle = app_.runner().make_sandbox(request{settings}, limits_);
}

void batch_sandboxes::start(rpc::batch_line& line, std::function<void(error_code, result)> done) {
    auto& entry = sandboxes_[line.sandbox];
    if (line.closes) {
        entry.handle->async_close(
            [this, name = line.sandbox, done = std::move(done)](error_code error, sync_report report) {
                auto outcome = result_without_command(error, report.error);
                if (sandboxes_.extract(name).mapped().opened_with.stored) {
                    outcome.sync = std::move(report);
                }
                done(error, std::move(outcome));
            });
        return;
    }
    if (!line.snapshot.empty()) {
        entry.handle->async_snapshot(line.snapshot, [done = std::move(done)](error_code error, image_report report) {
            done(error, result_without_command(error, std::move(report.error)));
        });
        return;
    }
    try {
        prepare(entry, line);
    } catch (const std::invalid_argument& thrown) {
        asio::post(app_.loop(), [done = std::move(done), cause = std::string{thrown.what()}] {
            done(errc::invalid_request, result_without_command(errc::invalid_request, cause));
        });
        return;
    }
    entry.handle->async_run(request{std::exchange(line.settings, {})},
                            [&entry, done = std::move(done)](error_code error, result outcome) {
                                entry.has_run = entry.has_run || outcome.sandboxed || error == errc::sandbox_lost;
                                done(error, std::move(outcome));
                            });
}

awaitable<bool> batch_sandboxes::close_all() {
    // The first loop closes them concurrently, and the second collects the outcomes.
    for (auto& [name, entry] : sandboxes_) {
        entry.handle->async_close([](error_code, const sync_report&) {});
    }
    bool all_closed = true;
    for (auto& [name, entry] : sandboxes_) {
        const auto [error, report] = co_await entry.handle->async_close(with_error);
        warn_of_unstored(report);
        if (error) {
            print_message("closing the sandbox " + quote(name) + ": " + report.error);
            all_closed = false;
        }
    }
    co_return all_closed;
}

} // namespace cofferdam::cli
