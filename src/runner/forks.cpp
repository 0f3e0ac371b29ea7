#include "runner/forks.hpp"

#include "connection/saved_folders.hpp"
#include "runner/impl_access.hpp"

namespace cofferdam::detail {
namespace {

awaitable<fork_origin> save_for_fork(operation& op, sandbox_impl& parent) {
    const auto& config = parent.runner->config;
    auto* images = parent.runner->engine->images();
    if (images == nullptr && parent.original_template.values().has_writable_root()) {
        throw failure{errc::invalid_request, "Kubernetes cannot save a writable root, which a fork needs"};
    }
    co_await parent.prepare();
    co_await parent.ensure_open(op);
    sandbox_impl::exclusive_use use{parent};
    co_await use.acquire(op);
    // The fork gets the workspace as the parent's next command would find it.
    co_await parent.push_workspace(op);

    fork_origin origin;
    origin.key = parent.key();
    auto& spec = origin.key.spec;
    if (spec.workspace && !spec.workspace_read_only) {
        spec.workspace = host_folder{};
        spec.workspace_copied = true;
    }
    const auto link = parent.open_channel();
    const auto left_out = spec.workspace_read_only ? spec.workspace_mount : "";
    origin.mounts = co_await save_mounts(*link, parent.context_for(op), config, left_out);
    op.throw_if_cancelled();
    if (images != nullptr) {
        use.expect_pause();
        spec.image = co_await images->save_for_fork(parent.container_name(), !spec.hardening.read_only_root);
    }
    co_return origin;
}

} // namespace

awaitable<error_code> open_fork(operation& op, sandbox& handle, std::shared_ptr<sandbox_impl> parent) {
    const auto& runner = parent->runner;
    const auto child = std::make_shared<sandbox_impl>(runner, parent->original_template, parent->limits());
    error_code error;
    std::string cause;
    try {
        const sandbox_impl::activity saving{parent, sandbox_impl::activity::kind::snapshot};
        const sandbox_impl::activity opening{child, sandbox_impl::activity::kind::work};
        runner->throw_if_shut_down();
        auto origin = co_await save_for_fork(op, *parent);
        child->become_fork(*parent, std::move(origin));
        runner->throw_if_shut_down();
        co_await child->ensure_open(op);
        co_await runner->gateway.audit().record_fork(parent->id(), parent->original_template.values(), child->id());
    } catch (const std::exception& thrown) {
        error = failure::from(thrown, errc::fork_failed).code();
        cause = (error == errc::fork_failed ? "the sandbox was not forked: " : "") + std::string{thrown.what()};
        child->begin_close(errc::sandbox_closed, "the sandbox did not open: " + cause);
    }
    parent->close_if_drained();
    child->close_if_drained();
    handle = impl_access::make<sandbox>(child, runner->io, std::move(cause));
    co_return error;
}

} // namespace cofferdam::detail
