#include "cli/stdio_session.hpp"

#include <poll.h>
#include <sys/uio.h>
#include <unistd.h>

namespace cofferdam::cli {
namespace {

/// How long calls may still run after an interrupt, or once nobody is left to read their answers.
constexpr std::chrono::seconds session_shutdown_grace{2};
constexpr std::size_t max_session_output_bytes = 16UL << 20U;

bool output_has_reader() {
    pollfd output{STDOUT_FILENO, 0, 0};
    return ::poll(&output, 1, 0) <= 0;
}

/// Writes to stdout as far as that cannot block, and removes what it has written. That saves waking the output
/// thread, which writes the rest and reports any failure.
void write_without_waiting(std::string& bytes) {
    const iovec part{bytes.data(), bytes.size()};
    if (const auto size = ::pwritev2(STDOUT_FILENO, &part, 1, -1, RWF_NOWAIT); size > 0) {
        bytes.erase(0, static_cast<std::size_t>(size));
    }
}

} // namespace

serve::configuration session_configuration(const application& app, const invocation& args) {
    return {.options = app.defaults(),
            .sandbox = args.sandbox,
            .client = std::make_shared<serve::local_principal>(app.defaults(), args.trust_requests),
            .version = COFFERDAM_VERSION,
            .warn = print_message,
            .max_line = args.max_line,
            .max_input = args.runner_options.max_input_bytes,
            .max_script = args.runner_options.max_script_bytes,
            .max_calls = serve::configuration{}.max_calls +
                         std::min<std::size_t>(args.runner_options.admission.max_queued, SIZE_MAX / 4)};
}

rpc::message_sink stdio_session::sink() {
    return [this](rpc::message whole) {
        output_.push(std::move(whole));
        changes_.notify();
    };
}

bool stdio_session::backed_up() const {
    return output_.size() >= max_session_output_bytes;
}

awaitable<int> stdio_session::run(rpc::endpoint& server) {
    server_ = &server;
    server.calls.on_change = [this] { changes_.notify(); };
    app_.on_interrupt([this] { stop_reading(); });
    app_.prewarm(prewarm_);
    app_.start(read_messages());
    const auto idle = [&] { return server.calls.size() == 0; };
    co_await write_output_until([this] { return input_ended_ || !reading(); }, never);
    server.on_input_end();
    // The end of the input alone cancels nothing, since calls may have been piped in.
    const auto idle_or_stopped = [&] { return idle() || !reading(); };
    while (!idle_or_stopped() && output_has_reader()) {
        co_await write_output_until(idle_or_stopped, after(std::chrono::milliseconds{200}));
    }
    stop_reading();
    co_await write_output_until(idle, cancel_at_);
    if (write_failure_ == 0) {
        server.cancel_all();
    }
    co_await write_output_until(idle, never);
    co_return write_failure_ != 0 ? write_failure_ : exit_code_;
}

void stdio_session::stop_reading() {
    cancel_at_ = std::min(cancel_at_, after(session_shutdown_grace));
    server_->on_stop();
    changes_.notify();
}

awaitable<void> stdio_session::write_output_until(condition done, clock::time_point deadline) {
    while (write_failure_ == 0) {
        co_await wait_until(changes_, [&] { return !output_.empty() || done(); }, deadline);
        if (output_.empty()) {
            co_return;
        }
        const bool was_backed_up = backed_up();
        auto next = output_.take();
        write_without_waiting(next.bytes);
        if (next.write || !next.bytes.empty()) {
            writing_ = true;
            auto written = next.write ? app_.write_pieces(STDOUT_FILENO, std::move(next.write))
                                      : app_.write(STDOUT_FILENO, std::move(next.bytes));
            write_failure_ = co_await std::move(written);
            writing_ = false;
        }
        if (was_backed_up && write_failure_ == 0) {
            server_->on_drained();
        }
        changes_.notify();
    }
    stop_reading();
}

awaitable<void> stdio_session::read_messages() {
    std::vector<std::function<void()>> messages;
    bool at_end = false;
    // Parsing a long line must not delay a deadline, so it is done on the input thread too.
    const auto read_and_parse = [&] {
        while (messages.empty() && !at_end) {
            const auto bytes = input_.read_some();
            for (auto& line : splitter_->feed(bytes)) {
                messages.push_back(server_->parse(std::move(line), max_depth_));
            }
            at_end = bytes.empty();
        }
    };
    const auto takes_input = [this] { return !reading() || server_->takes_input(backed_up()); };
    try {
        while (!at_end && reading()) {
            co_await app_.input_thread().call(read_and_parse);
            for (const auto& receive : messages) {
                co_await wait_until(changes_, takes_input);
                if (reading()) {
                    receive();
                }
            }
            messages.clear();
        }
    } catch (const std::exception& thrown) {
        print_message(thrown.what());
        exit_code_ = exit_error;
    }
    input_ended_ = true;
    changes_.notify();
}

} // namespace cofferdam::cli
