// The public members of `sandbox`, and those of `runner` that make one. Those that run a job are in submit.cpp.

#include "runner/forks.hpp"
#include "runner/impl_access.hpp"
#include "runner/run.hpp"
#include "runner/sandbox_impl.hpp"
#include "runner/snapshots.hpp"

namespace cofferdam {

namespace detail {
namespace {

using activity_kind = sandbox_impl::activity::kind;

awaitable<error_code> open_now(operation& op, sandbox& handle, std::shared_ptr<sandbox_impl> impl) {
    std::optional<failure> cause;
    try {
        const sandbox_impl::activity activity{impl, activity_kind::work};
        impl->runner->throw_if_shut_down();
        co_await impl->prepare();
        impl->runner->throw_if_shut_down();
        co_await impl->ensure_open(op);
    } catch (const std::exception& thrown) {
        cause = failure::from(thrown, errc::start_failed);
    }
    co_return hand_over(impl, cause, handle);
}

awaitable<error_code> measure_now(operation& op, sandbox_usage& usage, std::shared_ptr<sandbox_impl> impl) {
    usage = co_await impl->measure_usage(op);
    co_return error_code{};
}

awaitable<error_code> wait_for_report(operation& op, sandbox_report& report, std::shared_ptr<sandbox_impl> impl) {
    report = co_await impl->wait_for_end(op);
    co_return error_code{};
}

process_info describe_process(const std::shared_ptr<run>& state) {
    process_info info;
    info.id = state->id();
    info.command = state->command().script.value_or("");
    for (const auto& argument : state->command().argv) {
        info.command += (info.command.empty() ? "" : " ") + argument;
    }
    if (state->done()) {
        info.status = state->outcome.status;
        info.exit_code = state->outcome.exit_code;
    }
    const auto& log = static_cast<const log_sink&>(*state->sink);
    info.out_bytes = log.total(stream::out);
    info.err_bytes = log.total(stream::err);
    info.handle = impl_access::make<process>(state, state->runner->io);
    return info;
}

awaitable<error_code> describe_processes(operation& /*op*/, std::vector<process_info>& list,
                                         std::shared_ptr<sandbox_impl> impl) {
    const sandbox_impl::activity activity{impl, activity_kind::waiting};
    std::ranges::transform(impl->processes(), std::back_inserter(list), describe_process);
    co_return impl->end_reason() ? impl->end_reason()->code() : error_code{};
}

awaitable<error_code> sync_now(operation& op, sync_report& report, std::shared_ptr<sandbox_impl> impl) {
    const sandbox_impl::activity activity{impl, activity_kind::waiting};
    report = co_await impl->sync(op);
    co_return report.error.empty() ? error_code{} : errc::sync_failed;
}

awaitable<error_code> close_now(operation& op, sync_report& report, std::shared_ptr<sandbox_impl> impl) {
    impl->begin_close(sandbox_end::closed, "the sandbox has been closed");
    co_return co_await impl->wait_until_closed(op, report);
}

} // namespace

error_code hand_over(const std::shared_ptr<sandbox_impl>& impl, const std::optional<failure>& cause, sandbox& handle) {
    if (cause) {
        impl->begin_close(sandbox_end::not_opened, std::string{"the sandbox did not open: "} + cause->what());
    }
    impl->close_if_drained();
    handle = impl_access::make<sandbox>(impl, impl->runner->io, std::string{cause ? cause->what() : ""},
                                        cause ? cause->approval_id() : "");
    return cause ? cause->code() : error_code{};
}

void open_sandbox(const std::shared_ptr<runner_impl>& impl, request template_request, sandbox_options limits,
                  handler<sandbox> done) {
    start_operation(impl->context_for_operation(), std::move(done), open_now,
                    std::make_shared<sandbox_impl>(impl, std::move(template_request), limits));
}

void list_processes(const std::shared_ptr<sandbox_impl>& impl, handler<std::vector<process_info>> done) {
    start_operation(impl->runner->context_for_operation(), std::move(done), describe_processes, impl);
}

void sync_sandbox(const std::shared_ptr<sandbox_impl>& impl, handler<sync_report> done) {
    start_operation(impl->runner->context_for_operation(errc::sync_failed), std::move(done), sync_now, impl);
}

void snapshot_sandbox(const std::shared_ptr<sandbox_impl>& impl, std::string image, std::string approval_token,
                      handler<image_report> done) {
    start_operation(impl->runner->context_for_operation(errc::snapshot_failed), std::move(done), take_snapshot, impl,
                    std::move(image), std::move(approval_token));
}

void fork_sandbox(const std::shared_ptr<sandbox_impl>& impl, std::string approval_token, handler<sandbox> done) {
    start_operation(impl->runner->context_for_operation(errc::fork_failed), std::move(done), open_fork, impl,
                    std::move(approval_token));
}

void measure_usage(const std::shared_ptr<sandbox_impl>& impl, handler<sandbox_usage> done) {
    start_operation(impl->runner->context_for_operation(), std::move(done), measure_now, impl);
}

void wait_for_sandbox(const std::shared_ptr<sandbox_impl>& impl, handler<sandbox_report> done) {
    start_operation(impl->runner->context_for_operation(), std::move(done), wait_for_report, impl);
}

void close_sandbox(const std::shared_ptr<sandbox_impl>& impl, handler<sync_report> done) {
    start_operation(impl->runner->context_for_operation(errc::sync_failed), std::move(done), close_now, impl);
}

} // namespace detail

sandbox runner::make_sandbox(request template_request, const sandbox_options& limits) {
    return detail::impl_access::make<sandbox>(
        std::make_shared<detail::sandbox_impl>(state_, std::move(template_request), limits), executor_);
}

sandbox::sandbox(std::shared_ptr<detail::sandbox_impl> state, executor_type io, std::string error,
                 std::string approval_id) noexcept
    : state_(std::move(state)), executor_(std::move(io)), error_(std::move(error)),
      approval_id_(std::move(approval_id)) {}

const std::string& sandbox::id() const noexcept {
    return state_->id;
}

sandbox& sandbox::operator=(sandbox&& other) noexcept {
    sandbox previous{std::move(other)};
    std::swap(state_, previous.state_);
    std::swap(executor_, previous.executor_);
    std::swap(error_, previous.error_);
    std::swap(approval_id_, previous.approval_id_);
    std::swap(approval_token_, previous.approval_token_);
    std::swap(file_user_, previous.file_user_);
    std::swap(closes_sandbox_, previous.closes_sandbox_);
    return *this;
}

sandbox sandbox::borrow() const {
    sandbox other{state_, executor_};
    other.approval_token_ = approval_token_;
    other.file_user_ = file_user_;
    other.closes_sandbox_ = false;
    return other;
}

sandbox sandbox::with_approval(std::string token) const {
    auto other = borrow();
    other.approval_token_ = std::move(token);
    return other;
}

sandbox sandbox::with_file_user(std::string name) const {
    auto other = borrow();
    other.file_user_ = std::move(name);
    return other;
}

sandbox::~sandbox() {
    if (state_ && closes_sandbox_) {
        const auto strand = state_->runner->strand;
        asio::post(strand, [state = std::move(state_)] {
            state->begin_close(sandbox_end::closed, "the sandbox was closed when its handle was destroyed");
        });
    }
}

} // namespace cofferdam
