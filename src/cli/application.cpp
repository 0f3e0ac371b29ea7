#include "cli/application.hpp"

#include "base/text.hpp"
#include "sqlite/checkpoint.hpp"

#include <cofferdam/approvals.hpp>
#include <cofferdam/rules.hpp>
#include <cofferdam/sqlite_store.hpp>

#include <boost/asio/as_tuple.hpp>

#include <csignal>
#include <cstdio>
#include <system_error>

#include <poll.h>
#include <unistd.h>

namespace cofferdam::cli {
namespace {

/// Whether to try again after a failed read or write. The stream may have been left non-blocking by someone else.
bool can_retry(int fd, short events) {
    pollfd waiting{fd, events, 0};
    return errno == EINTR || (errno == EAGAIN && (::poll(&waiting, 1, -1) >= 0 || errno == EINTR));
}

/// Gives errno.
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

std::shared_ptr<policy::gate> gate_for(const invocation& given) {
    return given.policy_file ? policy::rules::load(*given.policy_file) : policy::allow_all();
}

options options_for(const invocation& given) {
    auto settings = given.runner;
    if (given.approvals_folder) {
        settings.policy.approvals = std::make_shared<policy::approvals>(*given.approvals_folder);
    }
    return settings;
}

[[noreturn]] void end_process(int code) {
    static_cast<void>(std::fflush(stdout));
    std::_Exit(code);
}

} // namespace

std::string read_some(int fd) {
    std::string bytes(64UL << 10U, '\0');
    for (;;) {
        const auto size = ::read(fd, bytes.data(), bytes.size());
        if (size >= 0) {
            bytes.resize(static_cast<std::size_t>(size));
            return bytes;
        }
        if (!can_retry(fd, POLLIN)) {
            throw std::system_error{errno, std::generic_category(), "cannot read the input"};
        }
    }
}

void say(std::string_view line) {
    write_stream(STDERR_FILENO, "cofferdam: " + std::string{line} + '\n');
}

void warn_of_skipped(const sync_report& report) {
    for (const auto& path : report.skipped) {
        say("warning: " + quote(path) + " is a FIFO, a socket or a device, and is not stored");
    }
}

std::shared_ptr<workspaces> open_workspaces(const executor& loop, const invocation& given) {
    if (!given.store_file) {
        return nullptr;
    }
    auto kept = open_sqlite_store(*given.store_file);
    const auto folders = given.store_folders.value_or(std::filesystem::canonical(*given.store_file) += "-folders");
    return std::make_shared<workspaces>(loop, std::move(kept), folders, given.store_limits);
}

application::application(const invocation& given)
    : runner_(context_.get_executor(), gate_for(given), options_for(given)), defaults_(given.asked),
      store_file_(given.store_file), signals_(context_, SIGINT, SIGTERM) {
    defaults_.stored = open_workspaces(loop(), given);
    // Under nohup it is ignored, and stays so.
    if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) {
        signals_.add(SIGHUP);
    }
    // A closed stdout, and a terminal that is read from the background, then give errors.
    static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
    static_cast<void>(std::signal(SIGTTIN, SIG_IGN));
}

void application::prewarm(std::size_t count) {
    if (count > 0) {
        runner_.async_prewarm(request{defaults_}, count, [](error_code, const container_report&) {});
    }
}

void application::run(awaitable<int> body) {
    spawn(loop(), watch_signals());
    spawn(loop(), main(std::move(body)));
    try {
        context_.run();
    } catch (const std::exception& thrown) {
        say(thrown.what());
    }
    finish(exit_error);
}

void application::finish(int code) {
    try {
        if (store_file_) {
            sqlite::checkpoint(*store_file_);
        }
    } catch (const std::exception& thrown) {
        say(std::string{"warning: the latest changes are only in the store's -wal file, so copy that file with it: "} +
            thrown.what());
    }
    end_process(code);
}

awaitable<void> application::main(awaitable<int> body) {
    int code = exit_error;
    try {
        code = co_await std::move(body);
    } catch (const std::exception& thrown) {
        say(thrown.what());
    }
    on_interrupt_ = nullptr;
    const auto [error] = co_await runner_.async_shutdown(shutdown_mode::cancel, asio::as_tuple(asio::use_awaitable));
    if (error == errc::sync_failed) {
        say(error.message() + ", and wait on disk for the next run");
        code = exit_error;
    } else if (error) {
        say(error.message() + "; 'cofferdam gc' removes what is left");
    }
    finish(interrupted() ? 128 + signal_ : code);
}

awaitable<void> application::watch_signals() {
    signal_ = co_await signals_.async_wait(asio::use_awaitable);
    signals_.async_wait([](error_code, int again) { end_process(128 + again); });
    if (on_interrupt_) {
        on_interrupt_();
    }
    co_await runner_.async_shutdown(shutdown_mode::cancel, asio::as_tuple(asio::use_awaitable));
    // `main` ends the process, unless nobody reads the last results.
    co_await sleep_for(std::chrono::seconds{2});
    finish(128 + signal_);
}

awaitable<int> application::write(int fd, std::string bytes) {
    const auto work = [fd, &bytes] { return write_stream(fd, bytes); };
    const int error = co_await output_.call(work);
    if (error == 0 || error == EPIPE) {
        co_return error == 0 ? 0 : 128 + SIGPIPE;
    }
    say("cannot write the output: " + std::generic_category().message(error));
    co_return exit_error;
}

} // namespace cofferdam::cli
