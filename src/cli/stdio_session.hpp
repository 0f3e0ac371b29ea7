#pragma once

#include "cli/application.hpp"
#include "cli/output_queue.hpp"
#include "rpc/json_rpc.hpp"

namespace cofferdam::cli {

/// Connects a JSON-RPC server to stdin and stdout, with one message on each line.
class stdio_session {
public:
    stdio_session(application& app, const invocation& args)
        : app_(app), max_depth_(args.max_depth), lines_(args.max_line) {}

    /// Returns the function through which the server sends its messages.
    rpc::message_sink sink();

    /// Returns whether so much output waits for the client that no more input is read.
    [[nodiscard]] bool backed_up() const;
    /// Sets a function to call when the output is no longer backed up.
    void on_drained(std::function<void()> action) { on_drained_ = std::move(action); }

    /// Serves until the input ends, a write fails or a signal arrives, and returns the exit code.
    awaitable<int> run(rpc::endpoint& server);

private:
    [[nodiscard]] bool reading() const { return cancel_at_ == never; }
    void stop_reading();
    awaitable<void> read_messages(rpc::endpoint& server);
    /// Writes the server's messages until none is queued and either `done` holds or the deadline has passed. Once a
    /// write has failed, it returns at once.
    awaitable<void> write_output_until(condition done, clock::time_point deadline);

    application& app_;
    std::size_t max_depth_;
    rpc::line_splitter lines_;
    notifier changes_;
    output_queue output_;
    std::function<void()> on_drained_;
    clock::time_point cancel_at_ = never; ///< When to cancel the remaining calls. It is set when reading stops.
    bool input_ended_ = false;
    int write_failure_ = 0; ///< The exit code for a failed write.
    int exit_code_ = 0;
};

} // namespace cofferdam::cli
