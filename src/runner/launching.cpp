// From a public operation to a run, for the runner and for sandboxes.

#include "runner/run.hpp"

namespace cofferdam::detail {
namespace {

awaitable<void> run_task(std::shared_ptr<run> one, std::shared_ptr<sandbox_impl> /*keep*/, reply<result> done) {
    co_await one->perform();
    done(one->error(), std::move(one->outcome()));
}

awaitable<void> start_task(shared_operation op, reply<running_command> done, std::shared_ptr<run> one) {
    const auto error = co_await await_start(*one, *op);
    done(error, impl_access::make<running_command>(one));
}

awaitable<void> file_task(std::shared_ptr<run> one, std::shared_ptr<sandbox_impl> /*keep*/, reply<file_report> done) {
    co_await one->perform();
    const auto& outcome = one->outcome();
    const bool refused = outcome.status == status::blocked || outcome.status == status::approval_required;
    one->files().error = refused ? outcome.err.data.substr(0, outcome.err.data.size() - 1) : outcome.error;
    done(refused ? errc::refused : one->error(), std::move(one->files()));
}

} // namespace

awaitable<void> perform_detached(std::shared_ptr<run> one, std::shared_ptr<sandbox_impl> /*within*/) {
    co_await one->perform();
}

awaitable<error_code> await_start(run& one, operation& op) {
    for (;;) {
        if (op.requested() != one.op->requested()) {
            one.op->cancel(op.requested());
        }
        if (one.done() || (one.started() && !op.interrupted())) {
            break;
        }
        one.watch(op.wake());
        co_await op.wake()->wait();
    }
    // What goes wrong after the start is for `async_wait` to tell.
    co_return one.started() && !op.interrupted() ? error_code{} : one.error();
}

void begin_run(const std::shared_ptr<runner_impl>& home, const std::shared_ptr<sandbox_impl>& within, request asked,
               handler<result> done) {
    const auto one = std::make_shared<run>(home, within, std::move(asked), run::manner::buffered);
    spawn(home->strand, run_task(one, within, {home->io, one->op, std::move(done)}));
}

void begin_streaming(const std::shared_ptr<runner_impl>& home, const std::shared_ptr<sandbox_impl>& within,
                     request asked, handler<running_command> done) {
    const auto one = std::make_shared<run>(home, within, std::move(asked), run::manner::streaming);
    spawn(home->strand, perform_detached(one, within));
    launch(home->io, home->strand, std::move(done), start_task, one);
}

void begin_file_job(const std::shared_ptr<run>& one, handler<file_report> done) {
    spawn(one->home->strand, file_task(one, one->sandbox.lock(), {one->home->io, one->op, std::move(done)}));
}

} // namespace cofferdam::detail
