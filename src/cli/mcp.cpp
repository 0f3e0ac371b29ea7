// cofferdam mcp

#include "cli/application.hpp"
#include "mcp/server.hpp"
#include "rpc/line_splitter.hpp"

#include <unistd.h>

namespace cofferdam::cli {
namespace {

/// How long calls may still run after the end of the input, which matters when they were piped in.
constexpr std::chrono::seconds mcp_shutdown_grace{2};
/// Reading pauses while this much output is queued.
constexpr std::size_t max_mcp_output_bytes = 16UL << 20U;

tools::registry make_tools(application& app, const invocation& args) {
    tools::registry registry{app.loop()};
    tools::options config;
    config.budget = args.tool_budget;
    config.persistent_shell = args.persistent_shell;
    config.sandbox = args.sandbox;
    registry.add(tools::standard(app.runner(), request{app.defaults()}, config));
    return registry;
}

/// Connects an MCP server to stdin and stdout.
class mcp_session {
public:
    mcp_session(application& app, const invocation& args)
        : app_(app), args_(args), lines_(args.max_line),
          server_(make_tools(app, args), COFFERDAM_VERSION, [this](const std::string& message) {
              output_.append(message).append("\n");
              changes_.notify();
          }) {
        server_.on_call_end([this] { changes_.notify(); });
    }

    awaitable<int> run() {
        app_.on_interrupt([this] { stop_reading(); });
        app_.prewarm(args_.prewarm);
        app_.start(read_messages());
        const auto idle = [this] { return server_.busy() == 0; };
        co_await write_output_until([this] { return !reading(); }, never);
        co_await write_output_until(idle, cancel_at_);
        if (write_failure_ == 0) {
            server_.cancel_all();
        }
        co_await write_output_until(idle, never);
        co_return write_failure_ != 0 ? write_failure_ : exit_code_;
    }

private:
    [[nodiscard]] bool reading() const { return cancel_at_ == never; }

    void stop_reading() {
        cancel_at_ = std::min(cancel_at_, after(mcp_shutdown_grace));
        changes_.notify();
    }

    /// Writes the server's messages until none is queued and either `done` holds or the deadline has passed. Once a
    /// write has failed, it returns at once.
    awaitable<void> write_output_until(condition done, clock::time_point deadline) {
        while (write_failure_ == 0) {
            co_await wait_until(changes_, [&] { return !output_.empty() || done(); }, deadline);
            if (output_.empty()) {
                co_return;
            }
            write_failure_ = co_await app_.write(STDOUT_FILENO, std::exchange(output_, {}));
            changes_.notify();
        }
        stop_reading();
    }

    awaitable<void> read_messages() {
        std::vector<rpc::input_line> lines;
        bool at_end = false;
        const auto read_and_split = [&] {
            const auto bytes = read_some(STDIN_FILENO);
            lines = lines_.feed(bytes);
            at_end = bytes.empty();
        };
        try {
            while (!at_end && reading()) {
                co_await app_.input_thread().call(read_and_split);
                for (const auto& line : std::exchange(lines, {})) {
                    line.error.empty() ? server_.receive(line.text, args_.max_depth) : server_.reject(line.error);
                }
                co_await wait_until(changes_, [this] { return output_.size() < max_mcp_output_bytes; });
            }
        } catch (const std::exception& thrown) {
            print_message(thrown.what());
            exit_code_ = exit_error;
        }
        stop_reading();
    }

    application& app_;
    const invocation& args_;
    rpc::line_splitter lines_;
    notifier changes_;
    std::string output_;
    mcp::server server_;
    clock::time_point cancel_at_ = never; ///< When to cancel the remaining calls. It is set when reading stops.
    int write_failure_ = 0;               ///< The exit code for a failed write.
    int exit_code_ = 0;
};

} // namespace

int serve_mcp(const invocation& args) {
    application app{args};
    mcp_session session{app, args};
    app.run(session.run());
}

} // namespace cofferdam::cli
