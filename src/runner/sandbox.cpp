// The public operations of `sandbox`, and those of `runner` that give one.

#include "runner/run.hpp"

namespace cofferdam {
namespace detail {
namespace {

awaitable<void> open_task(shared_operation op, reply<sandbox> done, std::shared_ptr<sandbox_impl> state) {
    error_code error;
    std::string cause;
    try {
        const sandbox_impl::activity busy{state, true};
        state->home->throw_if_shut_down();
        co_await state->prepare();
        state->home->throw_if_shut_down();
        co_await state->ensure_open(*op);
    } catch (const std::exception& thrown) {
        error = failure::from(thrown, errc::start_failed).code();
        cause = thrown.what();
        state->begin_close(errc::sandbox_closed, "the sandbox did not open: " + cause);
    }
    state->notice_shutdown();
    done(error, impl_access::make<sandbox>(state, std::move(cause)));
}

awaitable<void> spawn_task(shared_operation op, reply<process> done, std::shared_ptr<run> one) {
    const auto error = co_await await_start(*one, *op);
    done(error, impl_access::make<process>(one));
}

awaitable<void> list_task(shared_operation /*op*/, reply<std::vector<process_info>> done,
                          std::shared_ptr<sandbox_impl> state) {
    const sandbox_impl::activity busy{state, false};
    std::vector<process_info> all;
    for (const auto& one : state->processes()) {
        auto& info = all.emplace_back();
        info.id = one->id();
        info.command = one->asked().script.value_or("");
        for (const auto& word : one->asked().argv) {
            info.command += (info.command.empty() ? "" : " ") + word;
        }
        if (one->done()) {
            info.status = one->outcome().status;
            info.exit_code = one->outcome().exit_code;
        }
        info.out_bytes = one->log(stream::out).total();
        info.err_bytes = one->log(stream::err).total();
        info.handle = impl_access::make<process>(one);
    }
    done(state->ended() ? state->ended()->code() : error_code{}, std::move(all));
    co_return;
}

awaitable<void> sync_task(shared_operation op, reply<sync_report> done, std::shared_ptr<sandbox_impl> state,
                          bool closing) {
    const sandbox_impl::activity busy{state, false};
    error_code error;
    sync_report report;
    try {
        if (closing) {
            state->begin_close(errc::sandbox_closed, "the sandbox has been closed");
            std::tie(error, report) = co_await state->await_closed(*op);
        } else {
            report = co_await state->sync(*op);
            error = report.error.empty() ? error_code{} : errc::sync_failed;
        }
    } catch (const failure& thrown) {
        error = thrown.code();
        report.error = thrown.what();
    }
    done(error, std::move(report));
}

} // namespace

void open_sandbox(const std::shared_ptr<runner_impl>& state, request model, sandbox_options limits,
                  handler<sandbox> done) {
    launch(state->io, state->strand, std::move(done), open_task,
           std::make_shared<sandbox_impl>(state, std::move(model), limits));
}

void run_inside(const std::shared_ptr<sandbox_impl>& state, request asked, handler<result> done) {
    begin_run(state->home, state, std::move(asked), std::move(done));
}

void start_inside(const std::shared_ptr<sandbox_impl>& state, request asked, handler<running_command> done) {
    begin_streaming(state->home, state, std::move(asked), std::move(done));
}

void spawn_inside(const std::shared_ptr<sandbox_impl>& state, request asked, handler<process> done) {
    const auto one = std::make_shared<run>(state->home, state, std::move(asked), run::manner::background);
    spawn(state->home->strand, perform_detached(one, state));
    launch(state->home->io, state->home->strand, std::move(done), spawn_task, one);
}

void list_processes(const std::shared_ptr<sandbox_impl>& state, handler<std::vector<process_info>> done) {
    launch(state->home->io, state->home->strand, std::move(done), list_task, state);
}

void work_on_files(const std::shared_ptr<sandbox_impl>& state, file_order order, handler<file_report> done) {
    request::settings job;
    describe_file_job(job, std::move(order), state->home->settings);
    begin_file_job(std::make_shared<run>(state->home, state, request{std::move(job)}, run::manner::on_files),
                   std::move(done));
}

void sync_sandbox(const std::shared_ptr<sandbox_impl>& state, handler<sync_report> done) {
    launch(state->home->io, state->home->strand, std::move(done), sync_task, state, false);
}

void close_sandbox(const std::shared_ptr<sandbox_impl>& state, handler<sync_report> done) {
    launch(state->home->io, state->home->strand, std::move(done), sync_task, state, true);
}

} // namespace detail

sandbox runner::make_sandbox(request model, const sandbox_options& limits) {
    return detail::impl_access::make<sandbox>(std::make_shared<detail::sandbox_impl>(state_, std::move(model), limits));
}

sandbox::sandbox(std::shared_ptr<detail::sandbox_impl> state, executor_type io, std::string error) noexcept
    : state_(std::move(state)), executor_(std::move(io)), error_(std::move(error)) {}

sandbox& sandbox::operator=(sandbox&& other) noexcept {
    const sandbox previous{std::exchange(state_, std::move(other.state_)), executor_};
    executor_ = other.executor_;
    error_ = std::move(other.error_);
    return *this;
}

sandbox::~sandbox() {
    if (state_) {
        const auto strand = state_->home->strand;
        asio::post(strand, [state = std::move(state_)] {
            state->begin_close(errc::sandbox_closed, "the sandbox was closed when its handle was destroyed");
        });
    }
}

} // namespace cofferdam
