#include "runner/pipeline.hpp"

namespace cofferdam::detail {
namespace {

/// Awaits a step that comes after the job. If it throws, the run keeps its outcome and the next steps still happen.
awaitable<void> clean_up(run& current, awaitable<void> step) {
    try {
        co_await std::move(step);
    } catch (...) {
        current.add_error(failure::from(std::current_exception(), errc::sync_failed));
    }
}

} // namespace

awaitable<void> perform_run(std::shared_ptr<run> current, std::shared_ptr<exec_target> target,
                            std::shared_ptr<job> work) {
    current->mark_submitted();
    try {
        co_await target->prepare();
        co_await current->pass_gate();
        current->enter_phase(&phase_times::container);
        co_await target->acquire();
        current->enter_phase(&phase_times::files_in);
        co_await target->push_workspace();
        co_await send_request_files(*current, *target);
        current->enter_phase(&phase_times::command);
        co_await work->execute(*current, *target);
        current->enter_phase(&phase_times::files_out);
        co_await fetch_request_files(*current, *target);
    } catch (...) {
        current->fail(failure::from(std::current_exception(), errc::start_failed));
    }
    current->enter_phase(&phase_times::files_out);
    co_await clean_up(*current, target->pull_workspace());
    co_await clean_up(*current, target->release());
    current->enter_phase(&phase_times::policy);
    co_await current->audit_outcome();
    current->mark_done();
    target->finish();
}

} // namespace cofferdam::detail
