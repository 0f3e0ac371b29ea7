#pragma once

#include "cli/application.hpp"
#include "rpc/endpoint.hpp"
#include "rpc/output_queue.hpp"
#include "serve/session.hpp"

namespace cofferdam::cli {

/// Returns what the options say about a client of `serve` or `batch`.
serve::configuration session_configuration(const application& app, const invocation& args);

/// Connects the server of `batch`, `serve` or `mcp` to its input and to stdout.
class stdio_session {
public:
    stdio_session(application& app, const invocation& args, std::unique_ptr<rpc::splitter> splitter, int input = 0)
        : app_(app), input_(input), prewarm_(args.prewarm), max_depth_(args.max_depth), splitter_(std::move(splitter)) {
    }

    /// Returns the function through which the server sends its messages.
    rpc::message_sink sink();

    /// Returns whether so much output waits for the client that no more work should start.
    [[nodiscard]] bool backed_up() const;
    [[nodiscard]] bool has_output() const { return writing_ || !output_.empty(); }
    [[nodiscard]] bool write_failed() const { return write_failure_ != 0; }

    /// Serves until the input ends, a write fails or a signal arrives, and returns the exit code.
    awaitable<int> run(rpc::endpoint& server);

private:
    [[nodiscard]] bool reading() const { return cancel_at_ == never; }
    void stop_reading();
    awaitable<void> read_messages();
    /// Writes the server's messages until none is queued and either `done` holds or the deadline has passed. Once a
    /// write has failed, it returns at once.
    awaitable<void> write_output_until(condition done, clock::time_point deadline);

    application& app_;
    rpc::endpoint* server_ = nullptr;
    stream_reader input_;
    std::size_t prewarm_;
    std::size_t max_depth_;
    std::unique_ptr<rpc::splitter> splitter_;
    notifier changes_;
    rpc::output_queue output_;
    clock::time_point cancel_at_ = never; ///< When to cancel the remaining calls. It is set when reading stops.
    bool input_ended_ = false;
    bool writing_ = false;
    int write_failure_ = 0; ///< The exit code for a failed write.
    int exit_code_ = 0;
};

} // namespace cofferdam::cli
