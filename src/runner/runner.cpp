// The public members of `runner`. Those that run a command are in submit.cpp.

#include "engine/make_engine.hpp"
#include "runner/file_access.hpp"
#include "runner/impl_access.hpp"
#include "runner/maintenance.hpp"
#include "runner/snapshots.hpp"

namespace cofferdam {

namespace detail {
namespace {

awaitable<error_code> shut_runner_down(operation& op, std::shared_ptr<runner_impl> impl, shutdown_mode mode) {
    impl->begin_shutdown(mode);
    co_await impl->wait_for_shutdown(op);
    co_return error_code{};
}

awaitable<error_code> shut_runner_down_within(operation& op, std::shared_ptr<runner_impl> impl,
                                              std::chrono::milliseconds time_limit) {
    impl->begin_graceful_shutdown(after(time_limit));
    co_await impl->wait_for_shutdown(op);
    co_return error_code{};
}

} // namespace

void probe(const std::shared_ptr<runner_impl>& impl, probe_mode mode, handler<engine_info> done) {
    start_operation(impl->context_for_operation(errc::engine_unavailable), std::move(done), probe_engine, impl, mode);
}

void prewarm(const std::shared_ptr<runner_impl>& impl, request template_request, std::size_t count,
             handler<container_report> done) {
    start_operation(impl->context_for_operation(errc::engine_unavailable), std::move(done), prewarm_containers, impl,
                    std::move(template_request), count);
}

void sweep(const std::shared_ptr<runner_impl>& impl, handler<container_report> done) {
    start_operation(impl->context_for_operation(errc::engine_unavailable), std::move(done), sweep_everything, impl);
}

void create_network(const std::shared_ptr<runner_impl>& impl, std::string name, network_peers peers,
                    handler<network_report> done) {
    start_operation(impl->context_for_operation(errc::engine_unavailable), std::move(done), create_internal_network,
                    impl, std::move(name), peers == network_peers::connected);
}

void build_image(const std::shared_ptr<runner_impl>& impl, std::string name, std::string base,
                 handler<image_report> done) {
    const auto op = std::make_shared<operation>(impl->strand);
    start_operation<image_report>(
        impl->context_for_operation(errc::build_failed), op, std::move(done),
        [op, impl, name = std::move(name), base = std::move(base)](operation&, image_report& report) {
            return build_sandbox_image(op, report, impl, name, base);
        });
}

void pull_image(const std::shared_ptr<runner_impl>& impl, std::string name, handler<image_report> done) {
    start_operation(impl->context_for_operation(errc::pull_failed), std::move(done), pull_named_image, impl,
                    std::move(name));
}

void import_image(const std::shared_ptr<runner_impl>& impl, image_source source, handler<image_report> done) {
    const auto op = std::make_shared<operation>(impl->strand);
    start_operation<image_report>(impl->context_for_operation(errc::import_failed), op, std::move(done),
                                  [op, impl, source = std::move(source)](operation&, image_report& report) {
                                      return import_into_store(op, report, impl, source);
                                  });
}

void remove_image(const std::shared_ptr<runner_impl>& impl, std::string name, handler<image_report> done) {
    start_operation(impl->context_for_operation(errc::engine_unavailable), std::move(done), remove_named_image, impl,
                    std::move(name));
}

void remove_snapshots(const std::shared_ptr<runner_impl>& impl, snapshot_filter filter, handler<snapshot_report> done) {
    start_operation(impl->context_for_operation(errc::snapshot_failed), std::move(done), remove_selected_snapshots,
                    impl, std::move(filter));
}

void shut_down(const std::shared_ptr<runner_impl>& impl, shutdown_mode mode, handler<> done) {
    start_operation(impl->context_for_operation(errc::stop_unconfirmed), std::move(done), shut_runner_down, impl, mode);
}

void shut_down_within(const std::shared_ptr<runner_impl>& impl, std::chrono::milliseconds time_limit, handler<> done) {
    start_operation(impl->context_for_operation(errc::stop_unconfirmed), std::move(done), shut_runner_down_within, impl,
                    time_limit);
}

bool isolates(const runner& handle) {
    return impl_access::impl_of(handle)->isolates;
}

const options& options_of(const runner& handle) {
    return impl_access::impl_of(handle)->config;
}

} // namespace detail

runner::runner(executor_type io, std::shared_ptr<policy::gate> gate, options settings)
    : runner(std::make_shared<detail::runner_impl>(std::move(io), std::move(gate), std::move(settings), make_engine)) {}

runner::runner(std::shared_ptr<detail::runner_impl> impl) : executor_(impl->io), state_(std::move(impl)) {}

runner& runner::operator=(runner&& other) noexcept {
    runner previous{std::move(other)};
    std::swap(executor_, previous.executor_);
    std::swap(state_, previous.state_);
    return *this;
}

runner::~runner() {
    if (state_) {
        const auto strand = state_->strand;
        asio::post(strand, [impl = std::move(state_)] { impl->begin_shutdown(shutdown_mode::cancel); });
    }
}

void runner::wake_scheduler() {
    asio::post(state_->strand, [impl = state_] { impl->wake_scheduler(); });
}

stats runner::stats() const {
    return state_->metrics->snapshot();
}

} // namespace cofferdam
