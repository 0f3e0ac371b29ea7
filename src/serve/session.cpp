#include "serve/session.hpp"

#include "request/overlay.hpp"
#include "serve/call.hpp"

namespace cofferdam::serve {

request configuration::read_request(const boost::json::object& fields, rpc::field_names envelope) const {
    auto own = rpc::request_from_json(fields, envelope);
    client->check(own.values());
    return own;
}

request session::read_command(const parameters& params) const {
    auto own = config.read_request(params.fields, params.known);
    rpc::require_command(params.fields);
    params.add_parts_to(own);
    return params.has("sandbox") ? std::move(own) : overlay(defaults, std::move(own));
}

request session::read_template(const parameters& params) const {
    auto own = config.read_request(params.fields, params.known);
    if (rpc::has_command(params.fields) || own.values().input) {
        throw std::invalid_argument{"a script, argv, python or stdin belongs to a command, and this call runs none"};
    }
    return overlay(defaults, std::move(own));
}

request session::template_for(const request& own) const {
    return overlay(defaults, only(own, {setting_scope::container, setting_scope::admission}));
}

void session::run(const std::string& name, request own, boost::asio::cancellation_slot slot,
                  std::function<void(error_code, result)> done) {
    if (name.empty()) {
        runner.async_run(overlay(defaults, std::move(own)), boost::asio::bind_cancellation_slot(slot, std::move(done)));
        return;
    }
    const auto open = [&](const request& settings) {
        named.insert_or_assign(name, named_sandbox{runner.make_sandbox(settings, config.sandbox), settings});
    };
    // Until a command has run, a request may correct a mistyped workspace. One that names none must not run without it.
    if (const auto found = named.find(name); found == named.end()) {
        open(template_for(own));
    } else if (const auto& [handle, opened_with, has_run] = found->second;
               !has_run && !opened_with.values().stored && own.values().workspace) {
        const auto fixed =
            overlay(opened_with, request{}.workspace(*own.values().workspace).tenant(own.values().tenant));
        const auto asked = overlay(fixed, only(own, {setting_scope::container}));
        if (container_difference(asked.values(), fixed.values(), fixed.values()) == nullptr) {
            open(fixed);
        }
    }
    auto& entry = named.at(name);
    auto on_done = [&entry, done = std::move(done)](error_code error, result outcome) {
        entry.has_run = entry.has_run || outcome.sandboxed || error == errc::sandbox_lost;
        done(error, std::move(outcome));
    };
    entry.handle.async_run(std::move(own), boost::asio::bind_cancellation_slot(slot, std::move(on_done)));
}

workspaces& session::store() const {
    const auto& stored = config.options.values().stored;
    return stored ? *stored : throw std::invalid_argument{"there is no store; give --store"};
}

void session::require_room() const {
    if (objects_.size() >= config.max_calls) {
        throw to_call_error(errc::queue_full,
                            "the client holds " + std::to_string(objects_.size()) + " handles; release some");
    }
}

std::uint64_t session::keep(object kept) {
    objects_.emplace(++last_handle_, std::move(kept));
    return last_handle_;
}

std::pair<std::uint64_t, std::string> session::adopt(sandbox opened) {
    auto id = opened.id();
    return {keep(std::move(opened)), std::move(id)};
}

void session::release(std::uint64_t handle) {
    auto released = objects_.extract(handle);
    if (auto* box = released ? std::get_if<sandbox>(&released.mapped()) : nullptr) {
        box->async_close(
            detail::handler<sync_report>{[warn = config.warn](error_code error, const sync_report& report) {
                if (error) {
                    warn("closing a released sandbox: " + (report.error.empty() ? error.message() : report.error));
                }
            }});
    }
}

bool session::is_released(std::uint64_t handle) const {
    return handle != 0 && handle <= last_handle_ && !objects_.contains(handle);
}

void session::cancel_commands() {
    for (auto& [handle, kept] : objects_) {
        if (auto* command = std::get_if<running_command>(&kept)) {
            command->cancel();
        } else if (const auto* background = std::get_if<process>(&kept)) {
            background->cancel();
        }
    }
}

sandbox& session::find_sandbox(const parameters& params) {
    const auto handle = params.required("sandbox", read_count);
    if (is_released(handle)) {
        throw to_call_error(errc::sandbox_closed, "the sandbox has been closed");
    }
    const auto found = objects_.find(handle);
    if (found == objects_.end() || !std::holds_alternative<sandbox>(found->second)) {
        throw std::invalid_argument{"there is no sandbox " + std::to_string(handle)};
    }
    return std::get<sandbox>(found->second);
}

session::object& session::find_command(const parameters& params) {
    const auto handle = params.required("command", read_count);
    const auto found = objects_.find(handle);
    if (found == objects_.end() ||
        !(std::holds_alternative<running_command>(found->second) || std::holds_alternative<process>(found->second))) {
        throw std::invalid_argument{is_released(handle) ? "the command's handle has been released"
                                                        : "there is no command " + std::to_string(handle)};
    }
    return found->second;
}

} // namespace cofferdam::serve
