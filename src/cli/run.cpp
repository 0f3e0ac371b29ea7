// cofferdam run

#include "base/text.hpp"
#include "cli/application.hpp"
#include "cli/commands.hpp"
#include "rpc/result_json.hpp"

#include <boost/asio/as_tuple.hpp>

#include <sstream>

#include <unistd.h>

namespace cofferdam::cli {
namespace {

constexpr auto with_error = asio::as_tuple(asio::use_awaitable);

awaitable<void> pass_input(application& app, std::shared_ptr<running_command> command) {
    const auto read_stdin = [] {
        try {
            return read_some(STDIN_FILENO);
        } catch (const std::system_error& thrown) {
            // EIO is a terminal that is read from the background.
            if (thrown.code() != std::errc::io_error) {
                say(thrown.what());
            }
            return std::string{};
        }
    };
    for (;;) {
        auto bytes = co_await app.input_thread().call(read_stdin);
        if (bytes.empty()) {
            command->close_input();
            co_return;
        }
        const auto [error] = co_await command->async_write(std::move(bytes), with_error);
        if (error) {
            co_return;
        }
    }
}

void explain(const result& outcome, const request::settings& asked) {
    std::istringstream warnings{outcome.warning};
    for (std::string line; std::getline(warnings, line);) {
        if (line != unsandboxed_warning) { // The library has said that one.
            say("warning: " + line);
        }
    }
    for (const auto& reason : outcome.network_refusals) {
        say("refused: " + reason);
    }
    if (outcome.status == status::timed_out) {
        say("the command timed out after " + to_text(asked.timeout));
    } else if (outcome.status == status::out_of_memory) {
        say("the command ran out of memory; --memory sets the limit");
    } else if (outcome.oom_killed) {
        say("a process of the command was killed for memory; --memory sets the limit");
    }
    if (!outcome.approval_id.empty()) {
        say("'cofferdam policy approve --approvals DIR " + outcome.approval_id +
            "' gives a token for --approval-token");
    }
    if (outcome.sync) {
        warn_of_skipped(*outcome.sync);
    }
    if (!outcome.error.empty()) {
        say(outcome.error);
    }
}

awaitable<int> run_one(application& app, const invocation& given) {
    request asked{app.defaults()};
    if (std::error_code unknown; std::filesystem::read_symlink("/proc/self/fd/0", unknown) == "/dev/null") {
        asked.input("");
    }
    auto [ignored, handle] = co_await app.runner().async_start(std::move(asked), with_error);
    const auto command = std::make_shared<running_command>(std::move(handle));
    spawn(app.loop(), pass_input(app, command));

    int output_trouble = 0;
    for (;;) {
        auto [end, next] = co_await command->async_read(with_error);
        if (end) {
            break;
        }
        if (!given.json && output_trouble == 0) {
            const int fd = next.stream == stream::out ? STDOUT_FILENO : STDERR_FILENO;
            output_trouble = co_await app.write(fd, std::move(next.data));
            if (output_trouble != 0) {
                command->cancel();
            }
        }
    }
    const auto [error, outcome] = co_await command->async_wait(with_error);
    if (given.json) {
        output_trouble = co_await app.write(STDOUT_FILENO, result_to_json(outcome, {}, error));
    } else {
        explain(outcome, given.asked);
    }
    if (output_trouble != 0) {
        co_return output_trouble;
    }
    if (error == errc::sync_failed) {
        co_return exit_error;
    }
    co_return outcome.status == status::timed_out ? exit_timed_out : outcome.exit_code.value_or(exit_error);
}

} // namespace

int run(const invocation& given) {
    auto chosen = given;
    chosen.runner.admission.enabled = false;
    application app{chosen};
    app.run(run_one(app, given));
}

} // namespace cofferdam::cli
