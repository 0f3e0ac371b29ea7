// cofferdam run

#include "base/text.hpp"
#include "cli/application.hpp"
#include "cli/terminal_filter.hpp"
#include "rpc/result_json.hpp"

#include <sstream>

#include <unistd.h>

namespace cofferdam::cli {
namespace {

awaitable<void> forward_stdin(application& app, std::shared_ptr<running_command> command) {
    std::string bytes;
    const auto read_stdin = [&bytes] {
        try {
            bytes = read_some(STDIN_FILENO);
        } catch (const std::system_error& thrown) {
            // EIO means that a terminal is being read from the background, which counts as the end of the input.
            if (thrown.code() != std::errc::io_error) {
                print_message(thrown.what());
            }
        }
    };
    for (;;) {
        co_await app.input_thread().call(read_stdin);
        if (bytes.empty()) {
            command->close_input();
            co_return;
        }
        const auto [error] = co_await command->async_write(std::exchange(bytes, {}), with_error);
        if (error) {
            co_return;
        }
    }
}

std::string describe_time_limit(const result& outcome, const request::settings& settings) {
    if (outcome.limit_hit == limit_kind::cpu_time && settings.cpu_time) {
        return "the command used up its CPU time of " + to_text(*settings.cpu_time);
    }
    if (outcome.limit_hit == limit_kind::deadline && settings.deadline) {
        return "the run reached its deadline of " + to_text(*settings.deadline);
    }
    return "the command timed out after " + to_text(settings.timeout);
}

void print_outcome(const result& outcome, const request::settings& settings) {
    std::istringstream warnings{outcome.warning};
    for (std::string line; std::getline(warnings, line);) {
        if (line != unsandboxed_warning) { // The library has printed that warning.
            print_message("warning: " + line);
        }
    }
    for (const auto& reason : outcome.network_refusals) {
        print_message("refused: " + reason);
    }
    if (outcome.status == status::timed_out) {
        print_message(describe_time_limit(outcome, settings));
    } else if (outcome.status == status::out_of_memory) {
        print_message("the command ran out of memory; --memory sets the limit");
    } else if (outcome.oom_killed) {
        print_message("a process of the command was killed for memory; --memory sets the limit");
    }
    if (!outcome.approval_id.empty()) {
        print_message("'cofferdam policy approve --approvals DIR " + outcome.approval_id +
                      "' gives a token for --approval-token");
    }
    if (outcome.sync) {
        warn_of_unstored(*outcome.sync);
    }
    if (!outcome.error.empty()) {
        print_message(outcome.error);
    }
}

/// One of the program's own output streams, to which it passes the command's.
class passed_stream {
public:
    passed_stream(int fd, bool raw) : fd_(fd), filtered_(!raw && ::isatty(fd) == 1) {}

    /// Returns what `application::write` does. Pass no bytes at the end of the stream.
    awaitable<int> write(application& app, std::string bytes) {
        return app.write(fd_, filtered_ ? filter_.feed(bytes) : std::move(bytes));
    }

private:
    int fd_;
    bool filtered_;
    terminal_filter filter_;
};

awaitable<int> run_command(application& app, const invocation& args) {
    request req{app.defaults()};
    if (std::error_code ignored_error; std::filesystem::read_symlink("/proc/self/fd/0", ignored_error) == "/dev/null") {
        req.input("");
    }
    auto [ignored, handle] = co_await app.runner().async_start(std::move(req), with_error);
    const auto command = std::make_shared<running_command>(std::move(handle));
    app.start(forward_stdin(app, command));

    passed_stream out{STDOUT_FILENO, args.raw_output};
    passed_stream err{STDERR_FILENO, args.raw_output};
    int write_failure = 0;
    for (;;) {
        auto [end, chunk] = co_await command->async_read(with_error);
        if (end) {
            break;
        }
        if (!args.json && write_failure == 0) {
            auto& target = chunk.stream == stream::out ? out : err;
            write_failure = co_await target.write(app, std::move(chunk.data));
            if (write_failure != 0) {
                command->cancel();
            }
        }
    }
    co_await out.write(app, {});
    co_await err.write(app, {});
    const auto [error, outcome] = co_await command->async_wait(with_error);
    if (args.json) {
        write_failure = co_await app.write(STDOUT_FILENO, rpc::result_to_json(outcome, {}, error));
    } else {
        print_outcome(outcome, args.settings);
    }
    if (write_failure != 0) {
        co_return write_failure;
    }
    if (error == errc::sync_failed) {
        co_return exit_error;
    }
    co_return outcome.status == status::timed_out ? exit_timed_out : outcome.exit_code.value_or(exit_error);
}

} // namespace

int run(const invocation& args) {
    auto without_admission = args;
    without_admission.runner_options.admission.enabled = false;
    application app{without_admission};
    app.run(run_command(app, args));
}

} // namespace cofferdam::cli
