#pragma once

#include "base/async.hpp"
#include "cli/commands.hpp"

#include <cofferdam/runner.hpp>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_awaitable.hpp>

#include <functional>

namespace cofferdam::cli {

/// A thread for blocking on one standard stream. Making the stream non-blocking instead would affect every process
/// that shares it.
class stream_thread {
public:
    template <class Work>
    awaitable<std::invoke_result_t<Work>> call(Work work) {
        return asio::co_spawn(thread_, perform(std::move(work)), asio::use_awaitable);
    }

private:
    template <class Work>
    static awaitable<std::invoke_result_t<Work>> perform(Work work) {
        co_return work();
    }

    asio::thread_pool thread_{1};
};

/// Blocks until there is something. Empty at the end; throws on an error.
std::string read_some(int fd);

/// Writes to stderr, with the program's name.
void say(std::string_view line);

void warn_of_skipped(const sync_report& report);

/// Null without `--store`.
std::shared_ptr<workspaces> open_workspaces(const executor& loop, const invocation& given);

/// A runner, its loop, and the program's end.
class application {
public:
    explicit application(const invocation& given);

    /// Runs `body`, removes every container, and ends the process with the code that `body` gave. It does not return,
    /// since a thread may be blocked on a stream. SIGINT, SIGTERM and SIGHUP cancel the runs first; a second signal
    /// ends the process at once, and the containers then end by themselves.
    [[noreturn]] void run(awaitable<int> body);

    cofferdam::runner& runner() { return runner_; }
    /// The request that the options describe.
    [[nodiscard]] const request::settings& defaults() const { return defaults_; }
    /// In the background, for requests like that. The first run reports any failure.
    void prewarm(std::size_t count);
    [[nodiscard]] executor loop() { return context_.get_executor(); }
    [[nodiscard]] bool interrupted() const { return signal_ != 0; }
    void on_interrupt(std::function<void()> action) { on_interrupt_ = std::move(action); }

    stream_thread& input_thread() { return input_; }

    /// Gives 0, or the code to exit with because the stream takes no more.
    awaitable<int> write(int fd, std::string bytes);

private:
    awaitable<void> main(awaitable<int> body);
    awaitable<void> watch_signals();
    /// Ends the process without running destructors, and so first does what closing the store would have done.
    [[noreturn]] void finish(int code);

    asio::io_context context_{1};
    cofferdam::runner runner_;
    request::settings defaults_;
    std::optional<std::filesystem::path> store_file_;
    asio::signal_set signals_;
    stream_thread input_;
    stream_thread output_;
    std::function<void()> on_interrupt_;
    int signal_ = 0;
};

} // namespace cofferdam::cli
