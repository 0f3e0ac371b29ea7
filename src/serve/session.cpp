#include "serve/session.hpp"

#include "rpc/trust.hpp"
#include "serve/call.hpp"

namespace cofferdam::serve {

void session::require_trust(std::string_view what) const {
    if (!config.trusted) {
        throw rpc::needs_trust(what);
    }
}

void session::check_trust(const parameters& params, std::initializer_list<std::string_view> other_fields) const {
    if (!config.trusted) {
        rpc::check_within_options(params.fields, rpc::request_from_json(params.fields, config.options, other_fields),
                                  config.options);
    }
}

request session::read_command(const parameters& params, std::initializer_list<std::string_view> other_fields) const {
    check_trust(params, other_fields);
    auto settings =
        rpc::request_from_json(params.fields, params.has("sandbox") ? request::settings{} : defaults, other_fields);
    rpc::check_command_fields(params.fields);
    return request{std::move(settings)};
}

request session::read_template(const parameters& params, std::initializer_list<std::string_view> other_fields) const {
    check_trust(params, other_fields);
    for (const std::string name : {"script", "argv", "python", "stdin", "stdin_base64"}) {
        if (params.has(name)) {
            throw std::invalid_argument{name + " belongs to a command, and this call runs none"};
        }
    }
    return request{rpc::request_from_json(params.fields, defaults, other_fields)};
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
    const auto handle = params.required("sandbox", rpc::read_count);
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
    const auto handle = params.required("command", rpc::read_count);
    const auto found = objects_.find(handle);
    if (found == objects_.end() || std::holds_alternative<sandbox>(found->second)) {
        throw std::invalid_argument{is_released(handle) ? "the command's handle has been released"
                                                        : "there is no command " + std::to_string(handle)};
    }
    return found->second;
}

} // namespace cofferdam::serve
