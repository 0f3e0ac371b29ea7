#pragma once

#include "base/async.hpp"
#include "base/with_error.hpp"
#include "cli/commands.hpp"
#include "rpc/message.hpp"

#include <cofferdam/rules.hpp>
#include <cofferdam/runner.hpp>

#include <boost/asio/io_context.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/thread_pool.hpp>

#include <functional>

namespace cofferdam::cli {

/// A thread that blocks on one standard stream. Making the stream non-blocking instead would affect every process that
/// shares it.
class stream_thread {
public:
    /// Runs `work` on the thread, and rethrows what it throws.
    awaitable<void> call(std::function<void()> work);

private:
    asio::thread_pool thread_{1};
};

/// Reads from one descriptor.
class stream_reader {
public:
    explicit stream_reader(int fd) : fd_(fd) {}

    /// Blocks until there are bytes, which are valid until the next call. Returns none at the end, and throws on an
    /// error.
    std::string_view read_some();

private:
    static constexpr std::size_t capacity = 64UL << 10U;

    int fd_;
    std::unique_ptr<char[]> buffer_ = std::make_unique_for_overwrite<char[]>(capacity);
};

/// Writes a line to stderr, after the program's name, with its control characters escaped.
void print_message(std::string_view line);

/// Flushes what has been printed to `std::cout`. Returns `code`, or the exit code for a write that has failed.
int flush_output(int code);

/// Loads a policy file, and prints its warnings.
std::shared_ptr<policy::rules> load_policy(const std::filesystem::path& file);

void warn_of_unstored(const sync_report& report);

/// Opens the stored workspaces, or returns null if there is no `--store`.
std::shared_ptr<workspaces> open_workspaces(const executor& loop, const invocation& args);

/// Owns the runner and its event loop, handles signals, and ends the process.
class application {
public:
    explicit application(const invocation& args);

    /// Runs `body`, removes every container, and ends the process with the code that `body` returned.
    ///
    /// It never returns, because a thread may be blocked on a stream. SIGINT, SIGTERM and SIGHUP cancel the runs first.
    /// A second signal ends the process at once, and the containers then end by themselves.
    [[noreturn]] void run(awaitable<int> body);

    /// Runs `work` beside the body. If it throws, the process reports that and ends.
    void start(awaitable<void> work);

    cofferdam::runner& runner() { return runner_; }
    [[nodiscard]] bool needs_approval(const request& req) const;
    /// Returns the request that the options describe.
    [[nodiscard]] const request& defaults() const { return defaults_; }
    /// Starts containers for the default settings in the background. A failure is left for the first run to report.
    void prewarm(std::size_t count);
    [[nodiscard]] executor loop() { return context_.get_executor(); }
    [[nodiscard]] bool interrupted() const { return signal_ != 0; }
    void on_interrupt(std::function<void()> action) { on_interrupt_ = std::move(action); }
    /// Has the first SIGTERM only call `action`, which must make the body end.
    void on_terminate(std::function<void()> action) { on_terminate_ = std::move(action); }

    stream_thread& input_thread() { return input_; }

    /// Writes all of `bytes`. Returns 0, or the code to exit with because the stream takes no more.
    awaitable<int> write(int fd, std::string bytes);
    /// The same for the pieces that `produce` passes to its argument. It is run and destroyed on the output thread.
    awaitable<int> write_pieces(int fd, std::function<void(const rpc::byte_sink&)> produce);

private:
    awaitable<void> main(awaitable<int> body);
    awaitable<void> watch_signals();
    /// Ends the process after an unexpected exception, but first lets the runs and sandboxes bring their changes back.
    void abort(std::string_view cause);
    /// Ends the process without running destructors, so it first checkpoints the store, as closing it would have.
    [[noreturn]] void finish(int code);

    asio::io_context context_{1};
    std::shared_ptr<policy::rules> rules_; ///< Null without a policy file.
    cofferdam::runner runner_;
    request defaults_;
    std::optional<std::filesystem::path> store_file_;
    asio::signal_set signals_;
    stream_thread input_;
    stream_thread output_;
    std::function<void()> on_interrupt_;
    std::function<void()> on_terminate_;
    int signal_ = 0;
    bool aborting_ = false;
};

} // namespace cofferdam::cli
