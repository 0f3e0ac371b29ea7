// The methods of a sandbox and its files.

#include "base/json_writer.hpp"
#include "rpc/report_json.hpp"
#include "rpc/result_json.hpp"
#include "serve/methods.hpp"

namespace cofferdam::serve {
namespace {

/// Returns a handler that gives the client a handle to a sandbox that has opened.
detail::handler<sandbox> new_sandbox_handler(session& state, call& pending) {
    state.require_room();
    return pending.handler<sandbox>({[&state](const call& reply, error_code error, sandbox box) {
        if (error) {
            reply.fail(to_call_error(error, box.error(), box.approval_id()));
            return;
        }
        const auto [handle, id] = state.adopt(std::move(box));
        answer_with_sandbox(reply, handle, id);
    }});
}

void open_new_sandbox(session& state, const parameters& params, call& pending) {
    auto template_request = state.read_template(params);
    auto limits = state.config.sandbox;
    const auto read_limit = [&](std::string_view name, std::chrono::milliseconds& limit) {
        const auto asked = params.optional(name, read_milliseconds, limit);
        if (asked > std::exchange(limit, asked)) {
            state.config.client->require(privilege::longer_sandbox, name);
        }
    };
    read_limit("idle_timeout_ms", limits.idle_timeout);
    read_limit("lifetime_ms", limits.lifetime);
    if (params.has("cpu_budget_ms")) {
        read_limit("cpu_budget_ms",
                   limits.cpu_budget.emplace(limits.cpu_budget.value_or(std::chrono::milliseconds::max())));
    }
    state.runner.async_open(std::move(template_request), limits, new_sandbox_handler(state, pending));
}

/// Returns a handle to the sandbox that carries the request's approval token, and does not close it.
sandbox approved_sandbox(session& state, const parameters& params) {
    return state.find_sandbox(params).with_approval(params.optional("approval_token", read_text));
}

void fork_open_sandbox(session& state, const parameters& params, call& pending) {
    auto box = approved_sandbox(state, params);
    box.async_fork(new_sandbox_handler(state, pending));
}

void close_open_sandbox(session& state, const parameters& params, call& pending) {
    auto& box = state.find_sandbox(params);
    const auto handle = params.required("sandbox", read_count);
    box.async_close(
        pending.handler<sync_report>({[&state, handle](const call& reply, error_code error, const sync_report& report) {
            state.forget(handle);
            error ? reply.fail(to_call_error(error, report.error)) : reply.succeed(rpc::sync_to_json(report));
        }}));
}

void sync_open_sandbox(session& state, const parameters& params, call& reply) {
    auto& box = state.find_sandbox(params);
    box.async_sync(reply.report_handler<sync_report>(rpc::sync_to_json));
}

void snapshot_open_sandbox(session& state, const parameters& params, call& pending) {
    auto box = approved_sandbox(state, params);
    auto image = params.required("image", read_name);
    box.async_snapshot(std::move(image), pending.handler<image_report>({[](const call& reply, error_code error,
                                                                           const image_report& report) {
        error ? reply.fail(to_call_error(error, report.error, report.approval_id))
              : reply.succeed(rpc::image_id_to_json(report));
    }}));
}

void measure_sandbox_usage(session& state, const parameters& params, call& pending) {
    auto& box = state.find_sandbox(params);
    box.async_usage(
        pending.handler<sandbox_usage>({[](const call& reply, error_code error, const sandbox_usage& usage) {
            error ? reply.finish(error) : reply.succeed(rpc::usage_to_json(usage));
        }}));
}

void wait_for_sandbox_end(session& state, const parameters& params, call& pending) {
    auto& box = state.find_sandbox(params);
    box.async_wait(pending.handler<sandbox_report>({[](const call& reply, error_code error, const sandbox_report& end) {
        error ? reply.finish(error) : reply.succeed(rpc::sandbox_end_to_json(end));
    }}));
}

std::uint16_t read_port(const boost::json::value& value, std::string_view name) {
    const auto port = value.is_int64() ? value.get_int64() : -1;
    return port <= UINT16_MAX && port >= (name == "local_port" ? 0 : 1)
               ? static_cast<std::uint16_t>(port)
               : throw std::invalid_argument{std::string{name} + " must be a number from 1 to 65535"};
}

void forward_sandbox_port(session& state, const parameters& params, call& reply) {
    auto box = state.find_sandbox(params).with_approval({});
    const auto port = params.required("port", read_port);
    const auto local_port = params.optional("local_port", read_port);
    state.require_room();
    try {
        port_forward forward{std::move(box), port, local_port};
        json_object fields;
        fields.number("port", forward.local_port());
        fields.number("forward", state.keep(std::move(forward)));
        reply.succeed(fields.finish());
    } catch (const boost::system::system_error& thrown) {
        throw to_call_error(thrown.code(), "cannot listen on 127.0.0.1:" + std::to_string(local_port) + ": " +
                                               thrown.code().message());
    }
}

void list_sandbox_processes(session& state, const parameters& params, call& pending) {
    auto& box = state.find_sandbox(params);
    state.require_room();
    const auto describe = [&state](const process_info& info) {
        json_object fields;
        fields.number("command", state.keep(info.handle));
        fields.number("id", info.id);
        fields.text("command_line", info.command);
        fields.text_or_null("status", info.status ? to_string(*info.status) : "");
        fields.number("exit_code", info.exit_code);
        fields.number("stdout_bytes", info.out_bytes);
        fields.number("stderr_bytes", info.err_bytes);
        return fields.finish();
    };
    using process_list = std::vector<process_info>;
    box.async_list_processes(
        pending.handler<process_list>({[describe](const call& reply, error_code error, const process_list& list) {
            error ? reply.finish(error) : reply.succeed(object_with("processes", json_array(list, describe)));
        }}));
}

/// What every file operation has.
struct file_call {
    file_call(session& state, const parameters& params)
        : box(approved_sandbox(state, params).with_file_user(params.optional("user", read_name))),
          path(params.bytes("path")) {
        if (params.optional("user", read_name, state.config.options.values().user) !=
            state.config.options.values().user) {
            state.config.client->require(privilege::other_user, "user");
        }
    }

    sandbox box;
    std::string path;
};

std::vector<std::string_view> file_fields(std::vector<std::string_view> own) {
    own.insert(own.end(), {"sandbox", "path", "path_base64", "user", "approval_token"});
    return own;
}

detail::handler<file_report> file_handler(call& pending, std::function<rpc::message(file_report&)> to_json = {}) {
    return pending.handler<file_report>(
        {[to_json = std::move(to_json)](const call& reply, error_code error, file_report report) {
            error ? reply.fail(to_call_error(error, report.error, report.approval_id))
                  : reply.succeed(to_json ? to_json(report) : "null");
        }});
}

void read_sandbox_file(session& state, const parameters& params, call& reply) {
    file_call file{state, params};
    const auto offset = params.optional("offset", read_count);
    const auto length = params.optional("length", read_count, UINT64_MAX);
    file.box.async_read_file(file.path, offset, length, file_handler(reply, [](file_report& report) {
                                 json_object answer;
                                 answer.raw("info", rpc::file_info_to_json(report.info));
                                 return with_data(std::move(answer), std::move(report.data));
                             }));
}

void write_sandbox_file(session& state, const parameters& params, call& reply) {
    file_call file{state, params};
    auto bytes = params.bytes("data");
    if (params.has("mode")) {
        const auto mode = params.required("mode", read_mode);
        file.box.async_write_file(file.path, std::move(bytes), mode, file_handler(reply));
    } else {
        file.box.async_write_file(file.path, std::move(bytes), file_handler(reply));
    }
}

void stat_sandbox_file(session& state, const parameters& params, call& reply) {
    file_call file{state, params};
    file.box.async_stat(
        file.path, file_handler(reply, [](const file_report& report) { return rpc::file_info_to_json(report.info); }));
}

void list_sandbox_folder(session& state, const parameters& params, call& reply) {
    file_call file{state, params};
    file.box.async_list(file.path, file_handler(reply, [](const file_report& report) {
                            return object_with("entries", json_array(report.entries, rpc::file_info_to_json));
                        }));
}

void remove_sandbox_file(session& state, const parameters& params, call& reply) {
    file_call file{state, params};
    const auto mode = params.optional("recursive", read_flag) ? removal::recursive : removal::alone;
    file.box.async_remove(file.path, mode, file_handler(reply));
}

std::string skipped_to_json(const file_report& report) {
    return object_with("skipped", json_array(report.skipped, json_text));
}

void copy_into_sandbox(session& state, const parameters& params, call& reply) {
    file_call file{state, params};
    const auto source = params.required("from", read_name);
    file.box.async_copy_in(source, file.path, file_handler(reply, skipped_to_json));
}

void copy_out_of_sandbox(session& state, const parameters& params, call& reply) {
    file_call file{state, params};
    const auto folder = params.required("to", read_name);
    file.box.async_copy_out(file.path, folder, file_handler(reply, skipped_to_json));
}

void require_service(session& /*state*/, const parameters& /*params*/, call& /*reply*/) {
    throw std::invalid_argument{"sandboxes can be detached, listed and attached only on a service, which "
                                "'cofferdam serve --listen' starts"};
}

} // namespace

void answer_with_sandbox(const call& reply, std::uint64_t handle, std::string_view id) {
    json_object fields;
    fields.text("id", id);
    fields.number("sandbox", handle);
    reply.succeed(fields.finish());
}

std::vector<method> sandbox_methods() {
    using enum method::kind;
    return {
        {"sandbox.open", open_new_sandbox, {"idle_timeout_ms", "lifetime_ms", "cpu_budget_ms"}, takes_request},
        {"sandbox.fork", fork_open_sandbox, {"sandbox", "approval_token"}},
        {"sandbox.usage", measure_sandbox_usage, {"sandbox"}},
        {"sandbox.wait", wait_for_sandbox_end, {"sandbox"}, frees},
        {"sandbox.forward", forward_sandbox_port, {"sandbox", "port", "local_port"}, needs_trust},
        {"sandbox.close", close_open_sandbox, {"sandbox"}, frees},
        {"sandbox.sync", sync_open_sandbox, {"sandbox"}},
        {"sandbox.snapshot", snapshot_open_sandbox, {"sandbox", "image", "approval_token"}, needs_trust},
        {"sandbox.processes", list_sandbox_processes, {"sandbox"}},
        {"sandbox.detach", require_service, {"sandbox"}},
        {"sandbox.attach", require_service, {"id"}},
        {"sandbox.list", require_service, {}},
        {"file.read", read_sandbox_file, file_fields({"offset", "length"})},
        {"file.write", write_sandbox_file, file_fields({"data", "data_base64", "data_part", "mode"})},
        {"file.stat", stat_sandbox_file, file_fields({})},
        {"file.list", list_sandbox_folder, file_fields({})},
        {"file.remove", remove_sandbox_file, file_fields({"recursive"})},
        {"file.copy_in", copy_into_sandbox, file_fields({"from"}), needs_trust},
        {"file.copy_out", copy_out_of_sandbox, file_fields({"to"}), needs_trust},
    };
}

} // namespace cofferdam::serve
