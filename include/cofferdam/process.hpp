#pragma once

#include <cofferdam/running_command.hpp>

namespace cofferdam {

/// A part of what a background process has written to one stream.
struct output_slice {
    /// Of its first byte, counted from the stream's start. It is past the offset that was asked for if the bytes there
    /// have been dropped.
    std::uint64_t offset = 0;
    std::string data;

    [[nodiscard]] std::uint64_t end() const noexcept { return offset + data.size(); }
};

namespace detail {
void read_log(const std::shared_ptr<run>& state, stream which, std::uint64_t offset, std::size_t most,
              handler<output_slice> done);
} // namespace detail

/// A background process of a sandbox. It runs on whether or not there is a handle, and never waits for a reader: of
/// each stream the last `output_limit` bytes are kept. On a terminal, all output is `stream::out`.
///
/// Lifetimes and threads: as for `running_command`. Copies refer to the same process.
class process {
public:
    using executor_type = boost::asio::any_io_executor;

    process() = default;

    [[nodiscard]] executor_type get_executor() const noexcept { return executor_; }

    /// Up to `max_bytes` bytes from `offset` on. Waits until there is at least one.
    ///
    /// Handler: `void(error_code, output_slice)`.
    /// Errors: `asio::error::eof` if the process has ended, and wrote nothing from there on.
    /// Cancellation: any level.
    template <boost::asio::completion_token_for<void(error_code, output_slice)> Token = boost::asio::deferred_t>
    auto async_read(stream source, std::uint64_t offset, std::size_t max_bytes, Token&& token = {}) const {
        return boost::asio::async_initiate<Token, void(error_code, output_slice)>(initiate<detail::read_log>(), token,
                                                                                  source, offset, max_bytes);
    }

    /// As `running_command::async_write`.
    template <boost::asio::completion_token_for<void(error_code)> Token = boost::asio::deferred_t>
    auto async_write(std::string bytes, Token&& token = {}) const {
        return boost::asio::async_initiate<Token, void(error_code)>(initiate<detail::write_input>(), token,
                                                                    std::move(bytes));
    }

    /// As `running_command::async_wait`.
    template <boost::asio::completion_token_for<void(error_code, result)> Token = boost::asio::deferred_t>
    auto async_wait(Token&& token = {}) const {
        return boost::asio::async_initiate<Token, void(error_code, result)>(initiate<detail::wait_for_result>(), token);
    }

    /// Ends stdin, after earlier writes. On a terminal it types Ctrl-D.
    void close_input() const;
    /// Sends a signal to its process group, if it still runs. For a job on its terminal, write Ctrl-C instead.
    void signal(int number) const;
    /// Of its terminal, if it has one.
    void resize(std::uint16_t rows, std::uint16_t columns) const;
    /// Stops it and all that it started, if it still runs.
    void cancel() const;

private:
    friend struct detail::insider;

    process(std::shared_ptr<detail::run> state, executor_type io) noexcept
        : state_(std::move(state)), executor_(std::move(io)) {}

    template <auto Start>
    [[nodiscard]] detail::initiation<detail::run, Start> initiate() const {
        return {state_, executor_};
    }

    std::shared_ptr<detail::run> state_;
    executor_type executor_;
};

struct process_info {
    std::uint64_t id = 0;                    ///< As in `run_event`.
    std::string command;                     ///< The script, or the argv joined by spaces.
    std::optional<cofferdam::status> status; ///< None while it runs.
    std::optional<int> exit_code;
    std::uint64_t out_bytes = 0; ///< Written so far.
    std::uint64_t err_bytes = 0;
    process handle;
};

} // namespace cofferdam
