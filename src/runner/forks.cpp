#include "runner/forks.hpp"

#include "connection/saved_folders.hpp"

namespace cofferdam::detail {
namespace {

awaitable<fork_origin> save_for_fork(operation& op, sandbox_impl& parent, std::string approval_token) {
    const auto& config = parent.runner->config;
    auto* images = parent.runner->engine->images();
    if (images == nullptr && parent.original_template.values().has_writable_root()) {
        throw failure{errc::invalid_request, "Kubernetes cannot save a writable root, which a fork needs"};
    }
    co_await parent.prepare();
    co_await parent.pass_gate(op, policy::action::open_sandbox, "fork", approval_token);
    co_await parent.ensure_open(op, approval_token);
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

awaitable<error_code> open_fork(operation& op, sandbox& handle, std::shared_ptr<sandbox_impl> parent,
                                std::string approval_token) {
    const auto& runner = parent->runner;
    const auto child = std::make_shared<sandbox_impl>(runner, parent->original_template, parent->limits());
    std::optional<failure> cause;
    try {
        const sandbox_impl::activity saving{parent, sandbox_impl::activity::kind::snapshot};
        const sandbox_impl::activity opening{child, sandbox_impl::activity::kind::work};
        runner->throw_if_shut_down();
        auto origin = co_await save_for_fork(op, *parent, approval_token);
        child->become_fork(*parent, std::move(origin));
        runner->throw_if_shut_down();
        co_await child->ensure_open(op);
        co_await runner->gateway.audit().record_fork(parent->id, parent->original_template.values(), child->id);
    } catch (const std::exception& thrown) {
        cause = failure::from(thrown, errc::fork_failed);
        if (cause->code() == errc::fork_failed) {
            cause.emplace(errc::fork_failed, std::string{"the sandbox was not forked: "} + thrown.what());
        }
    }
    parent->close_if_drained();
    co_return hand_over(child, cause, handle);
}

} // namespace cofferdam::detail
