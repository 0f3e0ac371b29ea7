// cofferdam batch

#include "base/text.hpp"
#include "cli/application.hpp"
#include "cli/batch_sandboxes.hpp"
#include "cli/output_queue.hpp"
#include "cli/progress.hpp"
#include "rpc/result_json.hpp"

#include <deque>
#include <system_error>

#include <fcntl.h>
#include <unistd.h>

namespace cofferdam::cli {
namespace {

/// Reading pauses while this much input is queued.
constexpr std::size_t max_batch_input_bytes = 256UL << 20U;
/// No run starts while this much output is queued.
constexpr std::size_t max_batch_output_bytes = 16UL << 20U;

/// Reads the lines of a batch, runs them and writes their results. Lines queue here and not in the runner, so that a
/// slow reader of the results holds the runs back.
class batch_session {
public:
    batch_session(application& app, const invocation& args, int fd)
        : app_(app), args_(args), fd_(fd),
          parser_(app.defaults(), args.max_line, args.max_depth,
                  args.trust_requests ? rpc::line_trust::trusted : rpc::line_trust::untrusted),
          sandboxes_(app, args) {}

    awaitable<int> run() {
        app_.on_interrupt([this] { stop_reading(); });
        app_.prewarm(args_.prewarm);
        app_.start(read_lines());
        while (!finished()) {
            if (output_.empty()) {
                const auto next_redraw = progress_.show(running_, waiting_.size() + turns_.size());
                co_await wait_until(changes_, [this] { return !output_.empty() || finished(); }, next_redraw);
                continue;
            }
            progress_.clear();
            const int write_failure = co_await app_.write(STDOUT_FILENO, output_.take());
            if (write_failure != 0) {
                stop_reading();
                waiting_.clear();
                co_return write_failure;
            }
            start_runs();
        }
        progress_.clear(true);
        const bool closed = co_await sandboxes_.close_all();
        print_message(progress_.summary());
        co_return closed ? exit_code_ : exit_error;
    }

private:
    [[nodiscard]] std::size_t jobs() const { return args_.runner_options.admission.max_running.value_or(1); }

    [[nodiscard]] bool finished() const {
        return !reading_ && running_ == 0 && waiting_.empty() && turns_.size() == 0 && output_.empty();
    }

    void stop_reading() {
        reading_ = false;
        changes_.notify();
    }

    awaitable<void> read_lines() {
        std::vector<rpc::batch_line> lines;
        bool at_end = false;
        // Parsing a long line must not delay a deadline, so it is done on the input thread too.
        const auto read_and_parse = [&] {
            const auto bytes = read_some(fd_);
            lines = parser_.feed(bytes);
            at_end = bytes.empty();
        };
        try {
            while (!at_end && reading_) {
                co_await app_.input_thread().call(read_and_parse);
                for (auto& line : lines) {
                    if (in_sandbox(line)) {
                        co_await sandboxes_.learn_max_memory();
                    }
                    accept(std::move(line));
                    co_await wait_until(changes_, [this] { return !queue_is_full(); });
                }
            }
        } catch (const std::exception& thrown) {
            print_message(thrown.what());
            exit_code_ = exit_error;
        }
        stop_reading();
    }

    [[nodiscard]] bool queue_is_full() const {
        return waiting_.size() + turns_.size() >= std::max<std::size_t>(args_.runner_options.admission.max_queued, 1) ||
               waiting_bytes_ >= max_batch_input_bytes;
    }

    void accept(rpc::batch_line line) {
        if (reading_) {
            waiting_bytes_ += line.size;
            line.accepted_at = clock::now();
            waiting_.push_back(std::move(line));
            start_runs();
        }
    }

    void start_runs() {
        while (running_ < jobs() && output_.size() < max_batch_output_bytes) {
            if (auto next = turns_.take_ready()) {
                start(std::move(next));
            } else if (!waiting_.empty()) {
                admit(std::move(waiting_.front()));
                waiting_.pop_front();
            } else {
                break;
            }
        }
        changes_.notify();
    }

    static bool in_sandbox(const rpc::batch_line& line) { return !line.sandbox.empty() && line.error.empty(); }

    void admit(rpc::batch_line line) {
        auto resources = sandboxes_.resources_of(line);
        if (line.error.empty()) {
            line.error = sandboxes_.admit(line, turns_.largest_memory());
        }
        if (!line.error.empty()) {
            resources.clear();
        }
        turns_.add(std::move(line), std::move(resources));
    }

    void start(std::shared_ptr<batch_turns::turn> started) {
        auto& line = started->line;
        waiting_bytes_ -= line.size;
        if (app_.interrupted() || !line.error.empty()) {
            result not_run;
            not_run.status = line.error.empty() ? status::cancelled : status::error;
            not_run.error = line.error;
            report_result(*started, line.error.empty() ? error_code{} : errc::invalid_request, std::move(not_run));
            return;
        }
        ++running_;
        const auto waited = std::chrono::duration_cast<std::chrono::microseconds>(clock::now() - line.accepted_at);
        auto done = [this, started = std::move(started), waited](error_code error, result outcome) {
            --running_;
            outcome.queued += waited;
            report_result(*started, error, std::move(outcome));
            start_runs();
        };
        if (in_sandbox(line)) {
            sandboxes_.start(line, std::move(done));
        } else {
            app_.runner().async_run(request{std::exchange(line.settings, {})}, std::move(done));
        }
    }

    void report_result(const batch_turns::turn& ended, error_code error, result outcome) {
        const auto place = "line " + std::to_string(ended.line.number) + ": ";
        if (!outcome.error.empty()) {
            outcome.error.insert(0, place);
        }
        try {
            output_.push(rpc::result_to_json(outcome, ended.line.id, error));
        } catch (const std::bad_alloc&) {
            drop_content(outcome);
            outcome.error = place + "the command has run, but there is not enough memory to write its output and files";
            output_.push(rpc::result_to_json(outcome, ended.line.id, {ENOMEM, boost::system::generic_category()}));
        }
        progress_.count(outcome);
        turns_.finish(ended);
    }

    static void drop_content(result& outcome) {
        outcome.status = status::error;
        std::string{}.swap(outcome.out.data);
        std::string{}.swap(outcome.err.data);
        outcome.files.clear();
        outcome.file_modes.clear();
    }

    application& app_;
    const invocation& args_;
    int fd_;
    rpc::batch_parser parser_;
    batch_sandboxes sandboxes_;
    notifier changes_;
    progress progress_{::isatty(STDERR_FILENO) == 1};

    bool reading_ = true;
    std::deque<rpc::batch_line> waiting_;
    batch_turns turns_;
    std::size_t waiting_bytes_ = 0;
    std::size_t running_ = 0;
    output_queue output_;
    int exit_code_ = 0;
};

} // namespace

int batch(const invocation& args) {
    const int fd = args.batch_file == "-" ? STDIN_FILENO : ::open(args.batch_file.c_str(), O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        throw std::system_error{errno, std::generic_category(), "cannot open " + quote(args.batch_file)};
    }
    // The runner queues only the jobs that wait for memory or a workspace, and those may wait for as long as it takes.
    auto unbounded = args;
    unbounded.runner_options.admission.max_queued = SIZE_MAX;
    unbounded.runner_options.admission.queue_timeout = std::chrono::milliseconds::max();
    auto& max_running = unbounded.runner_options.admission.max_running.value();
    max_running += std::min(args.max_sandboxes, SIZE_MAX - max_running);
    application app{unbounded};
    batch_session session{app, args, fd};
    app.run(session.run());
}

} // namespace cofferdam::cli
