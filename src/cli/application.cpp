#include "cli/application.hpp"

#include "base/text.hpp"
#include "sqlite/checkpoint.hpp"

#include <cofferdam/approvals.hpp>
#include <cofferdam/sqlite_store.hpp>

#include <boost/asio/co_spawn.hpp>

#include <csignal>
#include <cstdio>
#include <mutex>
#include <system_error>

#include <malloc.h>
#include <poll.h>
#include <unistd.h>

namespace cofferdam::cli {
namespace {

/// Returns whether to retry a failed read or write. Another process may have made the stream non-blocking, in which
/// case this waits until it is ready.
bool can_retry(int fd, short events) {
    pollfd waiting{fd, events, 0};
    return errno == EINTR || (errno == EAGAIN && (::poll(&waiting, 1, -1) >= 0 || errno == EINTR));
}

/// Writes all of `bytes`, and returns 0 or errno.
int write_stream(int fd, std::string_view bytes) {
    while (!bytes.empty()) {
        const auto size = ::write(fd, bytes.data(), bytes.size());
        if (size >= 0) {
            bytes.remove_prefix(static_cast<std::size_t>(size));
        } else if (!can_retry(fd, POLLOUT)) {
            return errno;
        }
    }
    return 0;
}

/// Reports a failed write, unless the reader has gone, and returns the exit code for it. `error` is 0 if it is unknown.
int report_failed_write(int error) {
    if (error == EPIPE) {
        return 128 + SIGPIPE;
    }
    print_message("cannot write the output" + (error != 0 ? ": " + std::generic_category().message(error) : ""));
    return exit_error;
}

options options_for(const invocation& args) {
    auto runner_options = args.runner_options;
    if (args.approvals_folder) {
        runner_options.policy.approvals = std::make_shared<policy::approvals>(*args.approvals_folder);
    }
    runner_options.on_pull_progress =
        [verb = args.verb == "import" ? "importing " : "pulling "](std::string_view image, std::string_view line) {
            print_message(verb + printable(image) + ": " + std::string{line});
        };
    return runner_options;
}

/// Prints what an operation waits for, unless another has just said the same. Any thread may call it.
void print_wait(std::string_view what) {
    static std::mutex mutex;
    static std::string last;
    static std::chrono::steady_clock::time_point quiet_until;
    const std::lock_guard lock{mutex};
    const auto now = std::chrono::steady_clock::now();
    if (what != last || now >= quiet_until) {
        last = what;
        quiet_until = now + std::chrono::seconds{30};
        print_message(what);
    }
}

[[noreturn]] void end_process(int code) {
    std::_Exit(flush_output(code));
}

awaitable<void> as_coroutine(std::function<void()> work) {
    work();
    co_return;
}

} // namespace

awaitable<void> stream_thread::call(std::function<void()> work) {
    return asio::co_spawn(thread_, as_coroutine(std::move(work)), asio::use_awaitable);
}

std::string_view stream_reader::read_some() {
    for (;;) {
        const auto size = ::read(fd_, buffer_.get(), capacity);
        if (size >= 0) {
            return {buffer_.get(), static_cast<std::size_t>(size)};
        }
        if (!can_retry(fd_, POLLIN)) {
            throw std::system_error{errno, std::generic_category(), "cannot read the input"};
        }
    }
}

void print_message(std::string_view line) {
    write_stream(STDERR_FILENO, "cofferdam: " + printable(line, "\n") + '\n');
}

int flush_output(int code) {
    errno = 0;
    return std::fflush(stdout) == 0 && std::ferror(stdout) == 0 ? code : report_failed_write(errno);
}

std::shared_ptr<policy::rules> load_policy(const std::filesystem::path& file) {
    auto rules = policy::rules::load(file);
    for (const auto& warning : rules->warnings()) {
        print_message("warning: the policy " + quote(file.native()) + ", " + warning);
    }
    return rules;
}

void warn_of_unstored(const sync_report& report) {
    if (!report.hard_links.empty()) {
        print_message("warning: these hard links are stored as separate files: " + one_line(join(report.hard_links)));
    }
    for (const auto& path : report.skipped) {
        print_message("warning: " + quote(path) + " is a FIFO, a socket or a device, and is not stored");
    }
}

std::shared_ptr<workspaces> open_workspaces(const executor& loop, const invocation& args) {
    if (!args.store_file) {
        return nullptr;
    }
    auto limits = args.store_limits;
    limits.on_wait = print_wait;
    auto database = open_sqlite_store(*args.store_file, print_wait);
    const auto folders = args.store_folders.value_or(std::filesystem::canonical(*args.store_file) += "-folders");
    return std::make_shared<workspaces>(loop, std::move(database), folders, limits);
}

application::application(const invocation& args)
    : rules_(args.policy_file ? load_policy(*args.policy_file) : nullptr),
      runner_(context_.get_executor(), rules_ ? rules_ : policy::allow_all(), options_for(args)),
      defaults_(args.defaults), store_file_(args.store_file), signals_(context_, SIGINT, SIGTERM) {
    if (auto stored = open_workspaces(loop(), args)) {
        defaults_.stored_workspace(std::move(stored), args.settings().workspace_access);
    }
    if (const auto& folder = args.settings().workspace; folder && !args.trust_requests) {
        defaults_.workspace_root(*folder);
    }
    // Buffers of a chunk's size come and go all the time, and new pages for each would cost more than filling them.
    ::mallopt(M_MMAP_THRESHOLD, 2 << 20);
    ::mallopt(M_TRIM_THRESHOLD, 8 << 20);
    // Under nohup SIGHUP is ignored, and must stay ignored.
    if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) {
        signals_.add(SIGHUP);
    }
    // Writing to a closed stdout, and reading a terminal from the background, must give errors instead of signals.
    static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
    static_cast<void>(std::signal(SIGTTIN, SIG_IGN));
}

bool application::needs_approval(const request& req) const {
    return rules_ && rules_->judge(req).verdict() == policy::verdict::require_approval;
}

void application::prewarm(std::size_t count) {
    if (count > 0) {
        runner_.async_prewarm(defaults_, count, [](error_code, const container_report&) {});
    }
}

void application::start(awaitable<void> work) {
    spawn(loop(), std::move(work), [this](const failure& cause) { abort(cause.what()); });
}

void application::run(awaitable<int> body) {
    start(watch_signals());
    start(main(std::move(body)));
    // The signal set keeps the loop running, so `run` ends only by an exception from a handler.
    for (;;) {
        try {
            context_.run();
            finish(exit_error);
        } catch (const std::exception& thrown) {
            abort(thrown.what());
        }
    }
}

void application::abort(std::string_view cause) {
    print_message(cause);
    if (!std::exchange(aborting_, true)) {
        runner_.async_shutdown(shutdown_mode::cancel, [this](error_code) { finish(exit_error); });
    }
}

void application::finish(int code) {
    try {
        if (store_file_) {
            sqlite::checkpoint(*store_file_);
        }
    } catch (const std::exception& thrown) {
        print_message(
            std::string{"warning: the latest changes are only in the store's -wal file, so copy that file with it: "} +
            thrown.what());
    }
    end_process(code);
}

awaitable<void> application::main(awaitable<int> body) {
    int code = exit_error;
    try {
        code = co_await std::move(body);
    } catch (const std::exception& thrown) {
        print_message(thrown.what());
    }
    on_interrupt_ = nullptr;
    const auto [error] = co_await runner_.async_shutdown(shutdown_mode::cancel, with_error);
    if (error == errc::sync_failed) {
        print_message(error.message() + ", and wait on disk for the next run");
        code = exit_error;
    } else if (error) {
        print_message(error.message() + "; 'cofferdam gc' removes what is left");
    }
    code = aborting_ ? exit_error : code;
    finish(interrupted() ? 128 + signal_ : code);
}

awaitable<void> application::watch_signals() {
    auto received = co_await signals_.async_wait(asio::use_awaitable);
    if (received == SIGTERM && on_terminate_) {
        on_terminate_();
        received = co_await signals_.async_wait(asio::use_awaitable);
    }
    signal_ = received;
    signals_.async_wait([](error_code, int again) { end_process(128 + again); });
    if (on_interrupt_) {
        on_interrupt_();
    }
    co_await runner_.async_shutdown(shutdown_mode::cancel, with_error);
    // `main` normally ends the process before this does, but it blocks if nobody reads the last results.
    co_await sleep_for(std::chrono::seconds{2});
    finish(128 + signal_);
}

awaitable<int> application::write(int fd, std::string bytes) {
    return write_pieces(fd, [bytes = std::move(bytes)](const rpc::byte_sink& write_piece) { write_piece(bytes); });
}

awaitable<int> application::write_pieces(int fd, std::function<void(const rpc::byte_sink&)> produce) {
    int error = 0;
    const auto work = [&] {
        std::exchange(produce,
                      nullptr)([&](std::string_view piece) { error = error != 0 ? error : write_stream(fd, piece); });
    };
    co_await output_.call(work);
    co_return error == 0 ? 0 : report_failed_write(error);
}

} // namespace cofferdam::cli
