// cofferdam batch

#include "base/text.hpp"
#include "batch/server.hpp"
#include "cli/progress.hpp"
#include "cli/stdio_session.hpp"

#include <system_error>

#include <fcntl.h>
#include <unistd.h>

namespace cofferdam::cli {
namespace {

awaitable<void> show_progress(progress& counts, const stdio_session& session, const batch::server& server) {
    for (;;) {
        if (!session.has_output()) {
            counts.show(server.running(), server.waiting());
        }
        co_await sleep_for(std::chrono::milliseconds{200});
    }
}

/// Returns whether every sandbox has closed well, and otherwise prints why not.
awaitable<bool> close_sandboxes(serve::session& state) {
    // The first loop closes them concurrently, and the second collects the outcomes.
    for (auto& [name, entry] : state.named) {
        entry.handle.async_close([](error_code, const sync_report&) {});
    }
    bool all_closed = true;
    for (auto& [name, entry] : state.named) {
        const auto [error, report] = co_await entry.handle.async_close(with_error);
        warn_of_unstored(report);
        if (error) {
            print_message("closing the sandbox " + quote(name) + ": " + report.error);
            all_closed = false;
        }
    }
    co_return all_closed;
}

awaitable<int> answer_lines(stdio_session& session, batch::server& server, serve::session& state, progress& counts) {
    const int code = co_await session.run(server);
    if (session.write_failed()) {
        co_return code;
    }
    counts.clear(true);
    const bool closed = co_await close_sandboxes(state);
    print_message(counts.summary());
    co_return closed ? code : exit_error;
}

} // namespace

int run_batch(const invocation& args) {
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
    stdio_session session{app, args, std::make_unique<rpc::line_splitter>(args.max_line), fd};
    serve::session state{app.runner(), session_configuration(app, args)};
    progress counts;

    const auto& admission = args.runner_options.admission;
    batch::server server{state,
                         {.jobs = admission.max_running.value(),
                          .max_queued = admission.max_queued,
                          .max_sandboxes = args.max_sandboxes,
                          .max_memory = admission.max_memory,
                          .backed_up = [&] { return session.backed_up(); },
                          .on_result = [&](const result& outcome) { counts.count(outcome); }},
                         session.sink()};
    if (::isatty(STDERR_FILENO) == 1) {
        app.start(show_progress(counts, session, server));
    }
    app.run(answer_lines(session, server, state, counts));
}

} // namespace cofferdam::cli
