// cofferdam run

#include "base/text.hpp"
#include "cli/application.hpp"
#include "cli/terminal_filter.hpp"
#include "rpc/result_json.hpp"

#include <sstream>

#include <sys/stat.h>
#include <unistd.h>

namespace cofferdam::cli {
namespace {

awaitable<void> forward_stdin(application& app, std::shared_ptr<running_command> command) {
    std::string bytes;
    stream_reader reader{STDIN_FILENO};
    const auto read_stdin = [&] {
        try {
            bytes = reader.read_some();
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
    } else if (outcome.limit_hit == limit_kind::cpu_time || (outcome.limit_hit && outcome.warnings.empty())) {
        print_message("the command reached its limit: " + std::string{to_string(*outcome.limit_hit)});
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

/// Returns whether to read all of stdin before the run starts, instead of streaming it.
bool gives_whole_input(const application& app, const invocation& args, const request& req) {
    const auto most = args.runner_options.max_input_bytes;
    struct stat status{};
    std::error_code ignored;
    // A small file stays a file for the command, and an approval covers only input that is given whole.
    const bool is_small_file =
        ::fstat(STDIN_FILENO, &status) == 0 && S_ISREG(status.st_mode) &&
        std::cmp_less_equal(status.st_size, std::min(most, args.settings().memory.value_or(UINT64_MAX) / 8));
    return is_small_file || std::filesystem::read_symlink("/proc/self/fd/0", ignored) == "/dev/null" ||
           (args.approvals_folder && ::isatty(STDIN_FILENO) == 0 && app.needs_approval(req));
}

/// Reads stdin to its end, or until it is over `most` bytes.
awaitable<std::string> read_whole_stdin(application& app, std::uint64_t most) {
    std::string input;
    const auto read_stdin = [&] {
        stream_reader reader{STDIN_FILENO};
        for (auto bytes = reader.read_some(); !bytes.empty() && input.size() <= most; bytes = reader.read_some()) {
            input += bytes;
        }
    };
    co_await app.input_thread().call(read_stdin);
    co_return input;
}

awaitable<int> run_command(application& app, const invocation& args) {
    request req{app.defaults()};
    const bool whole_input = gives_whole_input(app, args, req);
    if (whole_input) {
        auto input = co_await read_whole_stdin(app, args.runner_options.max_input_bytes);
        req.input(std::move(input));
    }
    auto [ignored, handle] = co_await app.runner().async_start(std::move(req), with_error);
    const auto command = std::make_shared<running_command>(std::move(handle));
    if (!whole_input) {
        app.start(forward_stdin(app, command));
    }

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
        const auto line = rpc::result_message(outcome, {}, error);
        const auto write_line = [&line](const rpc::byte_sink& write) {
            rpc::write_json(line, write);
            write("\n");
        };
        write_failure = co_await app.write_pieces(STDOUT_FILENO, write_line);
    } else {
        print_outcome(outcome, args.settings());
    }
    if (write_failure != 0) {
        co_return write_failure;
    }
    if (error == errc::sync_failed ||
        (outcome.exit_code == 0 && outcome.status == status::exited && !outcome.succeeded())) {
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
