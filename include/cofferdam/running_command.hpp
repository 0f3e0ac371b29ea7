#pragma once

#include <cofferdam/detail/initiation.hpp>
#include <cofferdam/result.hpp>

#include <memory>
#include <string>

namespace cofferdam {

/// Identifies one of a command's output streams.
enum class stream {
    out, ///< Standard output.
    err, ///< Standard error.
};

/// Holds a piece of a command's output. Chunk boundaries are arbitrary, and may split a line or a multibyte character.
struct chunk {
    cofferdam::stream stream = cofferdam::stream::out; ///< The stream that the command wrote to.
    std::string data;                                  ///< The bytes that it wrote.
};

// The compiled implementation of the operations below. Not part of the public API.
namespace detail {
class run;
void read_output(const std::shared_ptr<run>& impl, handler<chunk> done);
void write_input(const std::shared_ptr<run>& impl, std::string bytes, handler<> done);
void wait_for_result(const std::shared_ptr<run>& impl, handler<result> done);
} // namespace detail

/// A handle to a command that `runner::async_start` or `sandbox::async_start` has started.
///
/// Lifetimes: destroying the handle cancels the command. The handle may outlive the runner, but not the execution
/// context. An empty or moved-from handle can only be assigned to or destroyed.
/// Thread safety: any member function except assignment may be called from any thread.
class running_command {
public:
    /// The type of the executor associated with this object.
    using executor_type = boost::asio::any_io_executor;

    /// Constructs an empty handle.
    running_command() = default;

    /// Takes over the command of `other`, which becomes empty.
    running_command(running_command&& other) noexcept = default;

    /// Cancels this handle's command, if any, and takes over the command of `other`.
    running_command& operator=(running_command&& other) noexcept;

    /// Cancels the command if it is still running, without waiting for it to stop.
    ~running_command();

    /// Returns the executor of the runner that started the command.
    [[nodiscard]] executor_type get_executor() const noexcept { return executor_; }

    /// Reads the next chunk of output, from either stream.
    ///
    /// No output is dropped. Once about 256 KiB is unread, or 2 MiB in a long stream, the command's writes block; its
    /// timeout and cancellation still work.
    ///
    /// Handler signature: `void(error_code, chunk)`.
    /// Errors: `asio::error::eof` once the run has ended and all its output has been read.
    /// Cancellation: all types are supported, and no output is lost.
    template <boost::asio::completion_token_for<void(error_code, chunk)> Token = boost::asio::deferred_t>
    auto async_read(Token&& token = {}) {
        return boost::asio::async_initiate<Token, void(error_code, chunk)>(initiate<detail::read_output>(), token);
    }

    /// Writes all of `bytes` to the command's stdin, after any earlier writes.
    ///
    /// Handler signature: `void(error_code)`. The handler is called once the bytes have been sent to the container,
    /// which may have to wait for the command to read.
    /// Errors: `asio::error::broken_pipe` if either side has closed stdin, or the run has ended.
    /// Cancellation: `terminal` and `partial` end the wait. The bytes are still delivered.
    template <boost::asio::completion_token_for<void(error_code)> Token = boost::asio::deferred_t>
    auto async_write(std::string bytes, Token&& token = {}) {
        return boost::asio::async_initiate<Token, void(error_code)>(initiate<detail::write_input>(), token,
                                                                    std::move(bytes));
    }

    /// Waits for the run to end. Unless you read the output meanwhile, call `discard_output` first.
    ///
    /// Handler signature: `void(error_code, result)`. The result also holds the output, up to `request::output_limit`.
    /// Errors: the same as for `runner::async_run`.
    /// Cancellation: all types end the wait, and leave the command running.
    template <boost::asio::completion_token_for<void(error_code, result)> Token = boost::asio::deferred_t>
    auto async_wait(Token&& token = {}) {
        return boost::asio::async_initiate<Token, void(error_code, result)>(initiate<detail::wait_for_result>(), token);
    }

    /// Closes stdin once earlier writes have been delivered.
    void close_input();

    /// Says that nobody will call `async_read`, so that the command never blocks on its output. The result still has
    /// the output, up to `request::output_limit`.
    void discard_output();

    /// Sends a signal to the command's process group, if the command is still running.
    void signal(int number);

    /// Stops the command and every process that it started. Use `async_wait` to learn when they have ended.
    void cancel();

private:
    friend struct detail::impl_access;

    running_command(std::shared_ptr<detail::run> state, executor_type io) noexcept;

    template <auto Start>
    [[nodiscard]] detail::initiation<detail::run, Start> initiate() const {
        return {state_, executor_};
    }

    std::shared_ptr<detail::run> state_;
    executor_type executor_;
};

} // namespace cofferdam
