#include "engine/image_transfer.hpp"

#include "base/text.hpp"
#include "engine/child_process.hpp"

#include <boost/asio/read_until.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>

#include <csignal>

namespace cofferdam {
namespace {

using namespace std::chrono_literals;

/// The process of a pull, and what it has reported.
struct pull_process {
    pull_process(const executor& strand, const program& command) : process(strand, command) {}

    child_process process;
    std::string last_line;
    process_exit exit;
};

awaitable<void> follow_pull(std::shared_ptr<pull_process> pull, line_handler on_progress) {
    constexpr std::size_t longest_line = 64UL << 10U;
    std::string unread;
    for (error_code error; !error || error == asio::error::not_found;) {
        const auto size =
            co_await asio::async_read_until(pull->process.output(), asio::dynamic_buffer(unread, longest_line), '\n',
                                            asio::redirect_error(asio::use_awaitable, error));
        const auto taken = error ? unread.size() : size;
        if (auto line = one_line(std::string_view{unread}.substr(0, taken)); !line.empty()) {
            pull->last_line = std::move(line);
            on_progress(pull->last_line);
        }
        unread.erase(0, taken);
    }
    pull->exit = co_await pull->process.finish(after(10s), false);
}

} // namespace

awaitable<void> run_image_transfer(operation& op, std::vector<std::string> argv, std::chrono::milliseconds timeout,
                                   line_handler on_progress, failure on_failure) {
    program command;
    // Podman writes its progress to stderr. A failure is printed, because a host that ignores SIGCHLD gets no status.
    command.argv = {"sh", "-c", R"("$@" 2>&1 </dev/null || echo failed >&2)", "sh"};
    command.argv.insert(command.argv.end(), argv.begin(), argv.end());
    const auto pull = std::make_shared<pull_process>(op.strand(), command);
    const background_task task{op.strand(), follow_pull(pull, std::move(on_progress))};
    co_await wait_until(task.changes(), op.changes(), [&] { return task.done() || op.cancelled(); }, after(timeout));
    const bool stopped = !task.done();
    if (stopped) {
        // SIGTERM comes first, so that Podman can remove what it has half written.
        pull->process.signal(SIGTERM);
        co_await wait_until(task.changes(), [&] { return task.done(); }, after(5s));
        pull->process.signal(SIGKILL);
        error_code ignored;
        pull->process.output().close(ignored);
    }
    co_await task.join();
    if (stopped || !pull->exit.succeeded || !pull->exit.errors.empty()) {
        op.throw_if_cancelled();
        const auto reason = pull->last_line.empty() ? quote(argv.front()) + " failed" : pull->last_line;
        throw failure{on_failure.code(), on_failure.what() + (stopped ? " within " + to_text(timeout) : ": " + reason)};
    }
}

failure not_pulled(const std::string& name) {
    return {errc::pull_failed, "the image " + quote(name) + " was not pulled"};
}

} // namespace cofferdam
