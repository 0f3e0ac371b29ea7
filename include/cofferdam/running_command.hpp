#pragma once

#include <cofferdam/detail/initiation.hpp>
#include <cofferdam/result.hpp>

#include <memory>
#include <string>

namespace cofferdam {

enum class stream { out, err };

/// Some output. Its boundaries mean nothing, and may split a character.
struct chunk {
    cofferdam::stream stream = cofferdam::stream::out;
    std::string data;
};

namespace detail {
class run;
void read_output(const std::shared_ptr<run>& state, handler<chunk> done);
void write_input(const std::shared_ptr<run>& state, std::string bytes, handler<> done);
void wait_for_result(const std::shared_ptr<run>& state, handler<result> done);
} // namespace detail

/// A command that `runner::async_start` has started. Destroying the handle cancels the command.
///
/// Lifetimes: it may outlive the runner, but not the execution context. An empty or moved-from handle can only be
/// assigned to and destroyed.
/// Threads: any member function but assignment may be called from any thread.
class running_command {
public:
    using executor_type = boost::asio::any_io_executor;

    running_command() = default;
    running_command(running_command&& other) noexcept = default;
    running_command& operator=(running_command&& other) noexcept;
    ~running_command();

    [[nodiscard]] executor_type get_executor() const noexcept { return executor_; }

    /// The next output of either stream. A command whose output is not read is held up once about 256 KiB wait; its
    /// timeout and cancellation still work. Nothing is dropped.
    ///
    /// Handler: `void(error_code, chunk)`.
    /// Errors: `asio::error::eof` when the run has ended and all its output has been read.
    /// Cancellation: any level; no output is lost.
    template <boost::asio::completion_token_for<void(error_code, chunk)> Token = boost::asio::deferred_t>
    auto async_read(Token&& token = {}) {
        return boost::asio::async_initiate<Token, void(error_code, chunk)>(initiate<detail::read_output>(), token);
    }

    /// Writes all of `bytes` to stdin, after earlier writes. Completes when they are on their way, which waits for the
    /// command to read.
    ///
    /// Handler: `void(error_code)`.
    /// Errors: `asio::error::broken_pipe` if either side has closed stdin, or the run has ended.
    /// Cancellation: `terminal` and `partial` end the wait; the bytes are still delivered.
    template <boost::asio::completion_token_for<void(error_code)> Token = boost::asio::deferred_t>
    auto async_write(std::string bytes, Token&& token = {}) {
        return boost::asio::async_initiate<Token, void(error_code)>(initiate<detail::write_input>(), token,
                                                                    std::move(bytes));
    }

    /// Waits for the end of the run.
    ///
    /// Handler and errors: as for `runner::async_run`. The result holds the output too, within the request's limit.
    /// Cancellation: any level ends the wait and leaves the command running.
    template <boost::asio::completion_token_for<void(error_code, result)> Token = boost::asio::deferred_t>
    auto async_wait(Token&& token = {}) {
        return boost::asio::async_initiate<Token, void(error_code, result)>(initiate<detail::wait_for_result>(), token);
    }

    /// Ends stdin, after earlier writes.
    void close_input();

    /// Sends a signal to the command's process group, if it still runs.
    void signal(int number);

    /// Stops the command and all that it started. `async_wait` tells when that is done.
    void cancel();

private:
    friend struct detail::insider;

    running_command(std::shared_ptr<detail::run> state, executor_type io) noexcept;

    template <auto Start>
    [[nodiscard]] detail::initiation<detail::run, Start> initiate() const {
        return {state_, executor_};
    }

    std::shared_ptr<detail::run> state_;
    executor_type executor_;
};

} // namespace cofferdam
