// cofferdam batch

#include "base/text.hpp"
#include "cli/application.hpp"
#include "cli/batch_sandboxes.hpp"
#include "cli/commands.hpp"
#include "cli/progress.hpp"
#include "rpc/result_json.hpp"
#include "scheduler/admission.hpp"

#include <deque>
#include <system_error>

#include <fcntl.h>
#include <unistd.h>

namespace cofferdam::cli {
namespace {

/// Reading pauses while this much input waits, and starting while this much output does.
constexpr std::size_t most_waiting_input = 256UL << 20U;
constexpr std::size_t most_waiting_output = 16UL << 20U;

/// They keep their memory while they are open, and must leave enough for another run.
std::size_t room_for_sandboxes(const invocation& given) {
    const auto each = std::max<std::uint64_t>(given.asked.memory.value_or(1), 1);
    const auto fitting = given.runner.admission.max_memory.value_or(default_memory_limit()) / each;
    return std::min(given.max_sandboxes, std::max<std::size_t>(fitting, 2) - 1);
}

/// Lines wait here and not in the runner, so that a slow reader of the results holds the runs back.
class batch_session {
public:
    batch_session(application& app, const invocation& given, int fd)
        : app_(app), given_(given), fd_(fd), parser_(app.defaults(), given.max_line, given.max_depth),
          sandboxes_(app, room_for_sandboxes(given), given.sandbox), room_(app.loop()), news_(app.loop()) {}

    awaitable<int> run() {
        app_.on_interrupt([this] { stop_reading(); });
        app_.prewarm(given_.prewarm);
        spawn(app_.loop(), read_lines());
        while (reading_ || running_ > 0 || !waiting_.empty() || !due_.empty() || !output_.empty()) {
            if (output_.empty()) {
                co_await news_.wait(progress_.show(running_, waiting_.size() + sandboxes_.held()));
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
        const bool closed = co_await sandboxes_.close_all();
        say(progress_.summary());
        co_return closed ? exit_code_ : exit_error;
    }

private:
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
        return waiting_.size() + sandboxes_.held() >= std::max<std::size_t>(given_.runner.admission.max_queued, 1) ||
               waiting_bytes_ >= most_waiting_input;
    }

    void accept(batch_line line) {
        if (reading_) {
            waiting_bytes_ += line.size;
            line.taken = clock::now();
            waiting_.push_back(std::move(line));
            start_runs();
        }
    }

    void start_runs() {
        while ((!due_.empty() || !waiting_.empty()) && running_ < jobs() && output_.size() < most_waiting_output) {
            const bool is_new = due_.empty();
            auto& from = is_new ? waiting_ : due_;
            auto line = std::move(from.front());
            from.pop_front();
            if (is_new && line.error.empty()) {
                line.error = sandboxes_.admit(line);
            }
            if (!is_new || !in_sandbox(line) || !sandboxes_.hold(line)) {
                start(std::move(line));
            }
        }
        room_.notify();
        news_.notify();
    }

    static bool in_sandbox(const batch_line& line) { return !line.sandbox.empty() && line.error.empty(); }

    void start(batch_line line) {
        waiting_bytes_ -= line.size;
        if (app_.interrupted() || !line.error.empty()) {
            result unrun;
            unrun.status = line.error.empty() ? status::cancelled : status::error;
            unrun.error = line.error;
            answer(line, line.error.empty() ? error_code{} : errc::invalid_request, std::move(unrun));
            return;
        }
        ++running_;
        const auto waited = std::chrono::duration_cast<std::chrono::microseconds>(clock::now() - line.taken);
        const auto kept = std::make_shared<batch_line>(std::move(line));
        auto done = [this, kept, waited](error_code error, result outcome) {
            --running_;
            outcome.queued += waited;
            answer(*kept, error, std::move(outcome));
            start_runs();
        };
        if (in_sandbox(*kept)) {
            sandboxes_.start(*kept, std::move(done));
        } else {
            app_.runner().async_run(request{std::exchange(kept->asked, {})}, std::move(done));
        }
    }

    void answer(const batch_line& line, error_code error, result outcome) {
        if (!outcome.error.empty()) {
            outcome.error.insert(0, "line " + std::to_string(line.number) + ": ");
        }
        progress_.count(outcome);
        output_ += result_to_json(outcome, line.id, error);
        if (auto next = in_sandbox(line) ? sandboxes_.next_after(line.sandbox) : std::nullopt) {
            due_.push_back(*std::move(next));
        }
    }

    application& app_;
    const invocation& given_;
    int fd_;
    batch_parser parser_;
    batch_sandboxes sandboxes_;
    event room_;
    event news_;
    progress progress_{::isatty(STDERR_FILENO) == 1};

    bool reading_ = true;
    std::deque<batch_line> waiting_;
    std::deque<batch_line> due_; ///< Whose sandboxes are now free for them.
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
    auto& at_once = unbounded.runner.admission.max_running.value();
    at_once += std::min(room_for_sandboxes(given), SIZE_MAX - at_once);
    application app{unbounded};
    batch_session session{app, given, fd};
    app.run(session.run());
}

} // namespace cofferdam::cli
