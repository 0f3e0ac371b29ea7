// The public operations of `running_command` and `process`.

#include "runner/run.hpp"

namespace cofferdam {
namespace detail {
namespace {

awaitable<void> read_task(shared_operation op, reply<chunk> done, std::shared_ptr<run> one) {
    while (!op->cancelled()) {
        auto next = one->take_output();
        if (next || one->done()) {
            done(next ? error_code{} : asio::error::eof, std::move(next).value_or(chunk{}));
            co_return;
        }
        one->watch(op->wake());
        co_await op->wake()->wait();
    }
    done(asio::error::operation_aborted, {});
}

awaitable<void> log_task(shared_operation op, reply<output_slice> done, std::shared_ptr<run> one, stream which,
                         std::uint64_t offset, std::size_t most) {
    const sandbox_impl::activity busy{one->sandbox.lock(), false};
    const auto& log = one->log(which);
    while (log.total() <= offset && most > 0 && !one->done() && !op->cancelled()) {
        one->watch(op->wake());
        co_await op->wake()->wait();
    }
    if (log.total() > offset || most == 0) {
        done({}, log.read(offset, most));
    } else {
        done(one->done() ? error_code{asio::error::eof} : asio::error::operation_aborted, output_slice{offset, {}});
    }
}

awaitable<void> write_task(shared_operation op, reply<> done, std::shared_ptr<run> one, std::string bytes) {
    const sandbox_impl::activity busy{one->sandbox.lock(), false};
    if (one->command() == nullptr || one->command()->pending_input().closed()) {
        done(asio::error::broken_pipe);
        co_return;
    }
    auto& input = one->command()->pending_input();
    const auto end = input.append(std::move(bytes));
    one->op->wake()->notify();
    while (input.sent() < end && !input.abandoned() && !op->interrupted()) {
        one->watch(op->wake());
        co_await op->wake()->wait();
    }
    if (input.sent() >= end) {
        done({});
    } else {
        done(input.abandoned() ? asio::error::broken_pipe : asio::error::operation_aborted);
    }
}

awaitable<void> wait_task(shared_operation op, reply<result> done, std::shared_ptr<run> one) {
    const sandbox_impl::activity busy{one->sandbox.lock(), false};
    while (!one->done() && !op->cancelled()) {
        one->watch(op->wake());
        co_await op->wake()->wait();
    }
    if (one->done()) {
        done(one->error(), one->outcome());
    } else {
        result none;
        none.error = "the wait was cancelled; the command goes on";
        done(asio::error::operation_aborted, std::move(none));
    }
}

/// Changes a command that is under way, on the strand and in order with the handle's operations.
template <class Change>
void steer(const std::shared_ptr<run>& one, Change change) {
    asio::post(one->home->strand, [one, change] {
        if (one->command() != nullptr && !one->done()) {
            change(*one->command());
            one->op->wake()->notify();
        }
    });
}

void end_input(const std::shared_ptr<run>& one) {
    steer(one, [](execution& command) { command.pending_input().close(); });
}

void send_signal(const std::shared_ptr<run>& one, int number) {
    steer(one, [number](execution& command) { command.signal(number); });
}

void stop(const std::shared_ptr<run>& one) {
    asio::post(one->home->strand, [op = one->op] { op->cancel(asio::cancellation_type::terminal); });
}

} // namespace

void read_log(const std::shared_ptr<run>& state, stream which, std::uint64_t offset, std::size_t most,
              handler<output_slice> done) {
    launch(state->home->io, state->home->strand, std::move(done), log_task, state, which, offset, most);
}

void read_output(const std::shared_ptr<run>& state, handler<chunk> done) {
    launch(state->home->io, state->home->strand, std::move(done), read_task, state);
}

void write_input(const std::shared_ptr<run>& state, std::string bytes, handler<> done) {
    launch(state->home->io, state->home->strand, std::move(done), write_task, state, std::move(bytes));
}

void wait_for_result(const std::shared_ptr<run>& state, handler<result> done) {
    launch(state->home->io, state->home->strand, std::move(done), wait_task, state);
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
    detail::end_input(state_);
}

void running_command::signal(int number) {
    detail::send_signal(state_, number);
}

void running_command::cancel() {
    detail::stop(state_);
}

void process::close_input() const {
    detail::end_input(state_);
}

void process::signal(int number) const {
    detail::send_signal(state_, number);
}

void process::resize(std::uint16_t rows, std::uint16_t columns) const {
    detail::steer(state_, [rows, columns](execution& command) { command.resize({rows, columns}); });
}

void process::cancel() const {
    detail::stop(state_);
}

} // namespace cofferdam
