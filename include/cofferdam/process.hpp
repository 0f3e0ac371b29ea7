#pragma once

#include <cofferdam/running_command.hpp>

namespace cofferdam {

/// Holds a range of the bytes that a background process has written to one stream.
struct output_slice {
    /// The position of the first byte, counted from the start of the stream. It is greater than the requested offset if
    /// the bytes there have already been discarded.
    std::uint64_t offset = 0;

    /// The bytes that were read.
    std::string data;

    /// Returns the position just past the last byte, which is the offset for the next read.
    [[nodiscard]] std::uint64_t end() const noexcept { return offset + data.size(); }
};

// The compiled implementation of the operations below. Not part of the public API.
namespace detail {
void read_log(const std::shared_ptr<run>& impl, stream source, std::uint64_t offset, std::size_t max_bytes,
              handler<output_slice> done);
} // namespace detail

/// A handle to a background process that `sandbox::async_spawn` has started.
///
/// The process keeps running whether or not a handle exists, and never waits for a reader: only the last
/// `request::output_limit` bytes of each stream are kept. On a terminal, all output goes to `stream::out`.
///
/// Lifetimes: copies refer to the same process. A handle may outlive the runner, but not the execution context. An
/// empty or moved-from handle can only be assigned to or destroyed.
/// Thread safety: any member function except assignment may be called from any thread.
class process {
public:
    /// The type of the executor associated with this object.
    using executor_type = boost::asio::any_io_executor;

    /// Constructs an empty handle.
    process() = default;

    /// Returns the executor of the runner that started the process.
    [[nodiscard]] executor_type get_executor() const noexcept { return executor_; }

    /// Reads up to `max_bytes` of one stream, starting at `offset`. It waits until at least one byte is available.
    ///
    /// Handler signature: `void(error_code, output_slice)`.
    /// Errors: `asio::error::eof` if the process has ended and wrote nothing at or after `offset`.
    /// Cancellation: all types are supported.
    template <boost::asio::completion_token_for<void(error_code, output_slice)> Token = boost::asio::deferred_t>
    // NOLINTNEXTLINE(modernize-use-nodiscard): with a callback it returns nothing.
    auto async_read(stream source, std::uint64_t offset, std::size_t max_bytes, Token&& token = {}) const {
        return boost::asio::async_initiate<Token, void(error_code, output_slice)>(initiate<detail::read_log>(), token,
                                                                                  source, offset, max_bytes);
    }

    /// Writes all of `bytes` to the process's stdin, after any earlier writes.
    ///
    /// Handler signature: `void(error_code)`.
    /// Errors and cancellation: the same as for `running_command::async_write`.
    template <boost::asio::completion_token_for<void(error_code)> Token = boost::asio::deferred_t>
    auto async_write(std::string bytes, Token&& token = {}) const {
        return boost::asio::async_initiate<Token, void(error_code)>(initiate<detail::write_input>(), token,
                                                                    std::move(bytes));
    }

    /// Waits for the process to end.
    ///
    /// Handler signature: `void(error_code, result)`.
    /// Errors and cancellation: the same as for `running_command::async_wait`.
    template <boost::asio::completion_token_for<void(error_code, result)> Token = boost::asio::deferred_t>
    auto async_wait(Token&& token = {}) const {
        return boost::asio::async_initiate<Token, void(error_code, result)>(initiate<detail::wait_for_result>(), token);
    }

    /// Closes stdin once earlier writes have been delivered. On a terminal, this sends Ctrl-D.
    void close_input() const;

    /// Sends a signal to the process's group, if the process is still running. To interrupt a job on its terminal,
    /// write Ctrl-C instead.
    void signal(int number) const;

    /// Changes the size of the process's terminal, if it has one.
    void resize(std::uint16_t rows, std::uint16_t columns) const;

    /// Stops the process and every process that it started, if it is still running.
    void cancel() const;

private:
    friend struct detail::impl_access;

    process(std::shared_ptr<detail::run> state, executor_type io) noexcept
        : state_(std::move(state)), executor_(std::move(io)) {}

    template <auto Start>
    [[nodiscard]] detail::initiation<detail::run, Start> initiate() const {
        return {state_, executor_};
    }

    std::shared_ptr<detail::run> state_;
    executor_type executor_;
};

/// Describes one background process, as listed by `sandbox::async_list_processes`.
struct process_info {
    std::uint64_t id = 0;                    ///< The id of the run, as in `run_event::id`.
    std::string command;                     ///< The script, or the argv joined by spaces.
    std::optional<cofferdam::status> status; ///< How the process ended. It is empty while the process runs.
    std::optional<int> exit_code;            ///< The `result::exit_code`, once the process has ended.
    std::uint64_t out_bytes = 0;             ///< The number of bytes written to stdout so far.
    std::uint64_t err_bytes = 0;             ///< The number of bytes written to stderr so far.
    process handle;                          ///< A handle to read the output and control the process.
};

} // namespace cofferdam
