// cofferdam batch

#include "cli/application.hpp"
#include "cli/batch_line.hpp"
#include "cli/commands.hpp"
#include "cli/progress.hpp"
#include "cli/result_json.hpp"
#include "support/text.hpp"

#include <deque>
#include <system_error>

#include <fcntl.h>
#include <unistd.h>

namespace cofferdam::cli {
namespace {

/// Reading pauses while this much input waits, and starting while this much output does.
constexpr std::size_t most_waiting_input = 256UL << 20U;
constexpr std::size_t most_waiting_output = 16UL << 20U;

/// Lines wait here and not in the runner, so that a slow reader of the results holds the runs back.
class batch_session {
public:
    batch_session(application& app, const invocation& given, int fd)
        : app_(app), given_(given), fd_(fd), parser_(app.defaults(), given.max_line, given.max_depth),
          room_(app.loop()), news_(app.loop()) {}

    awaitable<int> run() {
        app_.on_interrupt([this] { stop_reading(); });
        app_.prewarm(given_.prewarm);
        spawn(app_.loop(), read_lines());
        while (reading_ || running_ > 0 || !waiting_.empty() || !output_.empty()) {
            if (output_.empty()) {
                co_await news_.wait(progress_.show(running_, waiting_.size()));
                continue;
            }
            progress_.clear();
            const int trouble = co_await app_.write(STDOUT_FILENO, std::exchange(output_, {}));
            if (trouble != 0) {
                stop_reading();
                waiting_.clear();
                co_return trouble;
            }
            start_runs();
        }
        progress_.clear(true);
        say(progress_.summary());
        co_return exit_code_;
    }

private:
    struct waiting_line {
        batch_line line;
        clock::time_point since;
    };

    [[nodiscard]] std::size_t jobs() const { return given_.runner.admission.max_running.value_or(1); }

    void stop_reading() {
        reading_ = false;
        news_.notify();
    }

    awaitable<void> read_lines() {
        // Parsing a long line must not make a deadline late, so it is done on that thread too.
        const auto next_lines = [this] {
            const auto bytes = read_some(fd_);
            return std::pair{parser_.feed(bytes), bytes.empty()};
        };
        try {
            for (bool end = false; !end && reading_;) {
                auto [lines, last] = co_await app_.input_thread().call(next_lines);
                end = last;
                for (auto& line : lines) {
                    accept(std::move(line));
                    while (queue_is_full()) {
                        co_await room_.wait();
                    }
                }
            }
        } catch (const std::exception& thrown) {
            say(thrown.what());
            exit_code_ = exit_error;
        }
        stop_reading();
    }

    [[nodiscard]] bool queue_is_full() const {
        return waiting_.size() >= std::max<std::size_t>(given_.runner.admission.max_queued, 1) ||
               waiting_bytes_ >= most_waiting_input;
    }

    void accept(batch_line line) {
        if (reading_) {
            waiting_bytes_ += line.size;
            waiting_.push_back({std::move(line), clock::now()});
            start_runs();
        }
    }

    void start_runs() {
        while (!waiting_.empty() && running_ < jobs() && output_.size() < most_waiting_output) {
            auto [line, since] = std::move(waiting_.front());
            waiting_.pop_front();
            waiting_bytes_ -= line.size;
            start(std::move(line), std::chrono::duration_cast<std::chrono::microseconds>(clock::now() - since));
        }
        room_.notify();
        news_.notify();
    }

    void start(batch_line line, std::chrono::microseconds waited) {
        if (app_.interrupted() || !line.error.empty()) {
            result unrun;
            unrun.status = line.error.empty() ? status::cancelled : status::error;
            unrun.error = line.error;
            answer(line, std::move(unrun));
            return;
        }
        ++running_;
        request asked{std::exchange(line.asked, {})};
        app_.runner().async_run(std::move(asked), [this, line = std::move(line), waited](error_code, result outcome) {
            --running_;
            outcome.queued += waited;
            answer(line, std::move(outcome));
            start_runs();
        });
    }

    void answer(const batch_line& line, result outcome) {
        if (!outcome.error.empty()) {
            outcome.error.insert(0, "line " + std::to_string(line.number) + ": ");
        }
        progress_.count(outcome);
        output_ += result_to_json(outcome, line.id);
    }

    application& app_;
    const invocation& given_;
    int fd_;
    batch_parser parser_;
    event room_;
    event news_;
    progress progress_{::isatty(STDERR_FILENO) == 1};

    bool reading_ = true;
    std::deque<waiting_line> waiting_;
    std::size_t waiting_bytes_ = 0;
    std::size_t running_ = 0;
    std::string output_;
    int exit_code_ = 0;
};

} // namespace

int batch(const invocation& given) {
    const int fd = given.batch_file == "-" ? STDIN_FILENO : ::open(given.batch_file.c_str(), O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        throw std::system_error{errno, std::generic_category(), "cannot open " + quote(given.batch_file)};
    }
    // The runner queues only the jobs that wait for memory or a workspace, and a line waits as long as it must.
    auto unbounded = given;
    unbounded.runner.admission.max_queued = SIZE_MAX;
    unbounded.runner.admission.queue_timeout = std::chrono::milliseconds::max();
    application app{unbounded};
    batch_session session{app, given, fd};
    app.run(session.run());
}

} // namespace cofferdam::cli
