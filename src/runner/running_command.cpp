// The public members of `running_command`, whose run has a `stream_sink`, and of `process`, whose run has a `log_sink`.

#include "runner/run.hpp"
#include "runner/sandbox_impl.hpp"

namespace cofferdam {

namespace detail {
namespace {

/// Keeps the run's sandbox, if it has one, from counting as idle while a caller waits on the run.
sandbox_impl::activity keep_sandbox_active(const run& state) {
    return {state.sandbox.lock(), sandbox_impl::activity::kind::waiting};
}

awaitable<error_code> read_chunk(operation& op, chunk& next, std::shared_ptr<run> state) {
    auto& sink = static_cast<stream_sink&>(*state->sink);
    co_await op.wait_until(state->progress, [&] { return !sink.empty() || state->done(); });
    if (sink.is_filling_chunk()) {
        const auto is_whole = [&] { return !sink.is_filling_chunk() || state->done(); };
        co_await op.wait_until(state->progress, is_whole, after(std::chrono::milliseconds{1}));
        // Another read may have taken the chunk.
        co_await op.wait_until(state->progress, [&] { return !sink.empty() || state->done(); });
    }
    op.throw_if_cancelled();
    if (sink.empty()) {
        co_return asio::error::eof;
    }
    next = *sink.pop();
    if (state->command_execution) {
        state->command_execution->wake();
    }
    co_return error_code{};
}

awaitable<error_code> read_slice(operation& op, output_slice& slice, std::shared_ptr<run> state, stream source,
                                 std::uint64_t offset, std::size_t max_bytes) {
    const auto activity = keep_sandbox_active(*state);
    const auto& log = static_cast<const log_sink&>(*state->sink);
    const auto readable = [&] { return log.total(source) > offset || max_bytes == 0; };
    slice.offset = offset;
    co_await op.wait_until(state->progress, [&] { return readable() || state->done(); });
    if (!readable()) {
        co_return asio::error::eof;
    }
    slice = log.read(source, offset, max_bytes);
    co_return error_code{};
}

awaitable<error_code> write_bytes(operation& op, std::shared_ptr<run> state, std::string bytes) {
    const auto activity = keep_sandbox_active(*state);
    if (!state->command_execution || state->command_execution->input().closed()) {
        state->warn_if_input_withheld();
        co_return asio::error::broken_pipe;
    }
    const auto& input = state->command_execution->input();
    const auto end = state->command_execution->write_input(std::move(bytes));
    co_await wait_until(op.changes(), state->progress,
                        [&] { return input.sent() >= end || input.abandoned() || op.interrupted(); });
    if (input.sent() >= end) {
        co_return error_code{};
    }
    co_return input.abandoned() ? asio::error::broken_pipe : asio::error::operation_aborted;
}

awaitable<error_code> wait_for_end(operation& op, result& outcome, std::shared_ptr<run> state) {
    const auto activity = keep_sandbox_active(*state);
    co_await wait_until(op.changes(), state->progress, [&] { return state->done() || op.cancelled(); });
    if (!state->done()) {
        throw failure{asio::error::operation_aborted, "the wait was cancelled; the command goes on"};
    }
    outcome = state->outcome;
    co_return state->error;
}

/// Calls `action` on a command that is in progress. It does so on the strand, in order with the handle's operations.
void control_command(const std::shared_ptr<run>& state, std::function<void(execution&)> action) {
    asio::post(state->runner->strand, [state, action = std::move(action)] {
        if (state->command_execution && !state->done()) {
            action(*state->command_execution);
        }
    });
}

void close_run_input(const std::shared_ptr<run>& state) {
    control_command(state, &execution::close_input);
}

void signal_run(const std::shared_ptr<run>& state, int number) {
    control_command(state, [number](execution& command) { command.signal(number); });
}

void cancel_run(const std::shared_ptr<run>& state) {
    asio::post(state->runner->strand, [op = state->op] { op->cancel(asio::cancellation_type::terminal); });
}

} // namespace

void read_log(const std::shared_ptr<run>& impl, stream source, std::uint64_t offset, std::size_t max_bytes,
              handler<output_slice> done) {
    start_operation(impl->runner->context_for_operation(), std::move(done), read_slice, impl, source, offset,
                    max_bytes);
}

void read_output(const std::shared_ptr<run>& impl, handler<chunk> done) {
    start_operation(impl->runner->context_for_operation(), std::move(done), read_chunk, impl);
}

void write_input(const std::shared_ptr<run>& impl, std::string bytes, handler<> done) {
    start_operation(impl->runner->context_for_operation(), std::move(done), write_bytes, impl, std::move(bytes));
}

void wait_for_result(const std::shared_ptr<run>& impl, handler<result> done) {
    start_operation(impl->runner->context_for_operation(), std::move(done), wait_for_end, impl);
}

} // namespace detail

running_command::running_command(std::shared_ptr<detail::run> state, boost::asio::any_io_executor io) noexcept
    : state_(std::move(state)), executor_(std::move(io)) {}

running_command& running_command::operator=(running_command&& other) noexcept {
    running_command previous{std::move(other)};
    std::swap(state_, previous.state_);
    std::swap(executor_, previous.executor_);
    return *this;
}

running_command::~running_command() {
    if (state_) {
        cancel();
    }
}

void running_command::close_input() {
    detail::close_run_input(state_);
}

void running_command::discard_output() {
    asio::post(state_->runner->strand, [state = state_] {
        static_cast<stream_sink&>(*state->sink).discard();
        if (state->command_execution && !state->done()) {
            state->command_execution->wake();
        }
    });
}

void running_command::signal(int number) {
    detail::signal_run(state_, number);
}

void running_command::cancel() {
    detail::cancel_run(state_);
}

void process::close_input() const {
    detail::close_run_input(state_);
}

void process::signal(int number) const {
    detail::signal_run(state_, number);
}

void process::resize(std::uint16_t rows, std::uint16_t columns) const {
    detail::control_command(state_, [rows, columns](execution& command) { command.resize({rows, columns}); });
}

void process::cancel() const {
    detail::cancel_run(state_);
}

} // namespace cofferdam
