// The methods that run commands, and those of a streamed command or a background process.

#include "base/json_writer.hpp"
#include "rpc/result_json.hpp"
#include "serve/methods.hpp"

#include <csignal>

namespace cofferdam::serve {
namespace {

namespace asio_error = boost::asio::error;

constexpr std::size_t default_log_read_bytes = 1UL << 20U;

/// A run's error is part of its result, as in `batch`, because the result also has the output so far.
void answer_with_result(const call& reply, error_code error, result outcome) {
    reply.succeed(rpc::result_message(std::move(outcome), {}, error));
}

/// Returns a handler that answers with a handle, or else with why the command did not start.
template <class Handle>
detail::handler<Handle> started_handler(session& state, call& pending) {
    return pending.handler<Handle>({[&state](const call& reply, error_code error, Handle started) {
        if (!error) {
            reply.succeed(object_with("command", std::to_string(state.keep(std::move(started)))));
            return;
        }
        const auto kept = std::make_shared<Handle>(std::move(started));
        kept->async_wait(
            detail::handler<result>{[kept, error, self = reply.shared_from_this()](error_code, const result& outcome) {
                self->fail(to_call_error(error, outcome.error));
            }});
    }});
}

/// Calls `action` with the command or the process that the request names.
void with_command(session& state, const parameters& params, const auto& action) {
    auto& found = state.find_command(params);
    if (auto* command = std::get_if<running_command>(&found)) {
        action(*command);
    } else {
        action(std::get<process>(found));
    }
}

template <class Handle>
Handle& command_from(std::string_view origin, session& state, const parameters& params) {
    auto* found = std::get_if<Handle>(&state.find_command(params));
    return found != nullptr ? *found
                            : throw std::invalid_argument{"this method is for a command from " + std::string{origin}};
}

std::uint16_t read_terminal_size(const boost::json::value& value, std::string_view name) {
    const auto size = read_count(value, name);
    return size >= 1 && size <= UINT16_MAX
               ? static_cast<std::uint16_t>(size)
               : throw std::invalid_argument{std::string{name} + " must be from 1 to 65535"};
}

void run_to_end(session& state, const parameters& params, call& reply) {
    auto req = state.read_command(params);
    if (params.has("sandbox")) {
        auto& box = state.find_sandbox(params);
        box.async_run(std::move(req), reply.handler<result>({answer_with_result}));
    } else {
        state.runner.async_run(std::move(req), reply.handler<result>({answer_with_result}));
    }
}

void start_streamed(session& state, const parameters& params, call& reply) {
    auto req = state.read_command(params);
    state.require_room();
    if (params.has("sandbox")) {
        auto& box = state.find_sandbox(params);
        box.async_start(std::move(req), started_handler<running_command>(state, reply));
    } else {
        state.runner.async_start(std::move(req), started_handler<running_command>(state, reply));
    }
}

void spawn_process(session& state, const parameters& params, call& reply) {
    auto req = state.read_command(params);
    if (params.has("rows") || params.has("columns")) {
        req.terminal(params.required("rows", read_terminal_size), params.required("columns", read_terminal_size));
    }
    auto& box = state.find_sandbox(params);
    state.require_room();
    box.async_spawn(std::move(req), started_handler<process>(state, reply));
}

void read_next_chunk(session& state, const parameters& params, call& pending) {
    auto& command = command_from<running_command>("start", state, params);
    command.async_read(pending.handler<chunk>({[](const call& reply, error_code error, chunk next) {
        if (error) {
            reply.finish(error == asio_error::eof ? error_code{} : error);
            return;
        }
        json_object answer;
        answer.text("stream", next.stream == stream::out ? "stdout" : "stderr");
        reply.succeed(with_data(std::move(answer), std::move(next.data)));
    }}));
}

void read_process_log(session& state, const parameters& params, call& pending) {
    const auto& background = command_from<process>("spawn", state, params);
    const auto name = params.optional("stream", read_text, "stdout");
    if (name != "stdout" && name != "stderr") {
        throw std::invalid_argument{R"(stream must be "stdout" or "stderr")"};
    }
    const auto offset = params.optional("offset", read_count);
    const auto max_bytes = params.optional("max_bytes", read_size, default_log_read_bytes);
    const auto answer_with_slice = [](const call& reply, error_code error, output_slice slice) {
        if (error) {
            reply.finish(error == asio_error::eof ? error_code{} : error);
            return;
        }
        json_object answer;
        answer.number("offset", slice.offset);
        reply.succeed(with_data(std::move(answer), std::move(slice.data)));
    };
    background.async_read(name == "stdout" ? stream::out : stream::err, offset, max_bytes,
                          pending.handler<output_slice>({answer_with_slice}));
}

void write_to_command(session& state, const parameters& params, call& reply) {
    auto bytes = params.bytes("data");
    with_command(state, params, [&](auto& command) {
        // A cancelled write would keep its bytes queued, and they would no longer count towards the limit of calls.
        command.async_write(std::move(bytes), detail::handler<>{[self = reply.shared_from_this()](error_code error) {
                                self->finish(error);
                            }});
    });
}

void wait_for_command(session& state, const parameters& params, call& pending) {
    const auto answer = [](const call& reply, error_code error, result outcome) {
        const bool wait_was_cancelled = error == asio_error::operation_aborted && outcome.run_id.empty();
        wait_was_cancelled ? reply.finish(error) : answer_with_result(reply, error, std::move(outcome));
    };
    with_command(state, params, [&](auto& command) { command.async_wait(pending.handler<result>({answer})); });
}

void close_command_input(session& state, const parameters& params, call& reply) {
    with_command(state, params, [](auto& command) { command.close_input(); });
    reply.succeed();
}

void signal_command(session& state, const parameters& params, call& reply) {
    const auto number = params.required("signal", read_integer);
    if (number < 1 || number >= NSIG) {
        throw std::invalid_argument{"signal must be from 1 to " + std::to_string(NSIG - 1)};
    }
    with_command(state, params, [number](auto& command) { command.signal(number); });
    reply.succeed();
}

void cancel_command(session& state, const parameters& params, call& reply) {
    with_command(state, params, [](auto& command) { command.cancel(); });
    reply.succeed();
}

void discard_command_output(session& state, const parameters& params, call& reply) {
    command_from<running_command>("start", state, params).discard_output();
    reply.succeed();
}

void resize_terminal(session& state, const parameters& params, call& reply) {
    command_from<process>("spawn", state, params)
        .resize(params.required("rows", read_terminal_size), params.required("columns", read_terminal_size));
    reply.succeed();
}

} // namespace

std::vector<method> command_methods() {
    using enum method::kind;
    return {
        {"run", run_to_end, {"sandbox", "stdin_part", "files_part"}, takes_request},
        {"start", start_streamed, {"sandbox", "stdin_part", "files_part"}, takes_request},
        {"spawn", spawn_process, {"sandbox", "stdin_part", "files_part", "rows", "columns"}, takes_request},
        {"command.read", read_next_chunk, {"command"}},
        {"command.read_log", read_process_log, {"command", "stream", "offset", "max_bytes"}},
        {"command.write", write_to_command, {"command", "data", "data_base64", "data_part"}},
        {"command.wait", wait_for_command, {"command"}},
        {"command.close_input", close_command_input, {"command"}},
        {"command.signal", signal_command, {"command", "signal"}},
        {"command.cancel", cancel_command, {"command"}, frees},
        {"command.discard_output", discard_command_output, {"command"}},
        {"command.resize", resize_terminal, {"command", "rows", "columns"}},
    };
}

} // namespace cofferdam::serve
