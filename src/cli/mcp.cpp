// cofferdam mcp

#include "cli/application.hpp"
#include "mcp/server.hpp"
#include "rpc/line_splitter.hpp"

#include <unistd.h>

namespace cofferdam::cli {
namespace {

/// After the end of the input, for calls that were piped in. What takes longer is cancelled.
constexpr std::chrono::seconds last_calls{2};
/// Reading pauses while this much output waits.
constexpr std::size_t most_waiting_output = 16UL << 20U;

tools::registry make_tools(application& app, const invocation& given) {
    tools::registry all{app.loop()};
    tools::options chosen;
    chosen.budget = given.tool_budget;
    chosen.persistent_shell = given.persistent_shell;
    chosen.sandbox = given.sandbox;
    all.add(tools::standard(app.runner(), request{app.defaults()}, chosen));
    return all;
}

class mcp_session {
public:
    mcp_session(application& app, const invocation& given)
        : app_(app), given_(given), lines_(given.max_line), news_(app.loop()), room_(app.loop()),
          server_(make_tools(app, given), COFFERDAM_VERSION, [this](const std::string& message) {
              output_.append(message).append("\n");
              news_.notify();
          }) {}

    awaitable<int> run() {
        app_.on_interrupt([this] { stop_reading(); });
        app_.prewarm(given_.prewarm);
        spawn(app_.loop(), read_messages());
        while (!end_ || !output_.empty() || server_.busy() > 0) {
            if (!output_.empty()) {
                const int trouble = co_await app_.write(STDOUT_FILENO, std::exchange(output_, {}));
                if (trouble != 0) {
                    stop_reading();
                    co_return trouble;
                }
                room_.notify();
                continue;
            }
            if (end_ && clock::now() >= *end_) {
                server_.cancel_all();
            }
            // A call that the client has cancelled ends without a message.
            co_await news_.wait(end_ ? after(std::chrono::milliseconds{20}) : clock::time_point::max());
        }
        co_return exit_code_;
    }

private:
    void stop_reading() {
        end_ = end_.value_or(clock::now() + last_calls);
        news_.notify();
    }

    awaitable<void> read_messages() {
        const auto next_lines = [this] {
            const auto bytes = read_some(STDIN_FILENO);
            return std::pair{lines_.feed(bytes), bytes.empty()};
        };
        try {
            for (bool last = false; !last && !end_;) {
                const auto [lines, at_end] = co_await app_.input_thread().call(next_lines);
                last = at_end;
                for (const auto& line : lines) {
                    line.error.empty() ? server_.receive(line.text, given_.max_depth) : server_.reject(line.error);
                }
                while (output_.size() >= most_waiting_output) {
                    co_await room_.wait();
                }
            }
        } catch (const std::exception& thrown) {
            say(thrown.what());
            exit_code_ = exit_error;
        }
        stop_reading();
    }

    application& app_;
    const invocation& given_;
    line_splitter lines_;
    event news_;
    event room_;
    std::string output_;
    mcp::server server_;
    std::optional<clock::time_point> end_; ///< Set when the input has ended.
    int exit_code_ = 0;
};

} // namespace

int serve_mcp(const invocation& given) {
    application app{given};
    mcp_session session{app, given};
    app.run(session.run());
}

} // namespace cofferdam::cli
