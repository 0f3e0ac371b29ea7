#include "runner/maintenance.hpp"

#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "request/setting.hpp"
#include "runner/container_lease.hpp"
#include "runner/mounts.hpp"
#include "runner/validation.hpp"
#include "workspace/workspace_key.hpp"

namespace cofferdam::detail {
namespace {

/// Checks a stored workspace out, so that its folder exists, and returns the path of the request's workspace.
awaitable<std::optional<std::filesystem::path>> prepare_workspace_folder(operation& op, const runner_impl& runner,
                                                                         const request::settings& settings) {
    if (!settings.stored) {
        co_return settings.workspace;
    }
    const workspace_id id{settings.tenant, settings.workspace_name};
    workspace::workspace_lock lock{workspaces_impl::of(*settings.stored), workspace::key_of(id), op, lock_mode::shared};
    co_await lock.acquire(op, never);
    const auto warning = co_await lock.check_out(false);
    if (!warning.empty()) {
        runner.log.warn(warning);
    }
    co_return settings.stored->folder_of(id);
}

/// Has the pool keep `count` containers ready, and waits for them. Returns the failure of a start, if one has failed.
awaitable<std::optional<failure>> fill_pool(operation& op, container_report& report, runner_impl& runner, pool_key key,
                                            std::size_t count) {
    runner.throw_if_shut_down();
    auto& containers = runner.pool();
    containers.prewarm(key, count);
    const auto before = containers.status_of(key);
    pool::prewarm_status status;
    const auto settled = [&] {
        runner.throw_if_shut_down();
        status = containers.status_of(key);
        report.containers = status.ready;
        // Runs may take fresh containers as fast as they start, and a later call may have lowered the count.
        const bool enough_started = before.ready + status.total_started - before.total_started >= count;
        return status.start_failure || status.ready >= status.requested || enough_started || status.pool_full;
    };
    co_await op.wait_until(containers.changes(), settled);
    co_return status.start_failure;
}

/// Awaits a prewarm's wait for a pull. Any shutdown ends it, since the containers would serve no run.
awaitable<void> await_pull_until_shutdown(operation& op, runner_impl& runner, awaitable<void> wait) {
    runner.throw_if_shut_down();
    const auto id =
        runner.register_work(nullptr, [&op](shutdown_mode) { op.cancel(asio::cancellation_type::terminal); });
    std::exception_ptr thrown;
    try {
        co_await std::move(wait);
    } catch (...) {
        thrown = std::current_exception();
    }
    runner.unregister_work(id);
    runner.throw_if_shut_down();
    if (thrown) {
        std::rethrow_exception(thrown);
    }
}

awaitable<void> sweep_leftovers(operation& op, container_report& report, std::shared_ptr<runner_impl> runner) {
    co_await runner->require_engine(op);
    const auto names = co_await runner->engine->find_leftovers();
    for (const auto& name : names) {
        op.throw_if_cancelled();
        const auto exit = co_await runner->engine->remove(name);
        if (exit.gone) {
            runner->log.debug("removed " + name + ": its owner is dead");
            ++report.containers;
        } else {
            report.error = "cannot remove " + name + ": " + exit.message;
        }
    }
    if (!report.error.empty()) {
        throw failure{errc::stop_unconfirmed, report.error};
    }
}

/// Returns the engine's images. `verb` says what the caller would do with them.
image_store& require_images(const runner_impl& runner, const std::string& verb) {
    auto* images = runner.engine->images();
    if (images == nullptr) {
        throw failure{errc::invalid_request, "only Docker, Podman and the oci engine can " + verb + " an image"};
    }
    return *images;
}

} // namespace

awaitable<error_code> probe_engine(operation& op, engine_info& info, std::shared_ptr<runner_impl> runner,
                                   probe_mode mode) {
    if (mode == probe_mode::refresh) {
        runner->prober().forget();
    }
    info = co_await runner->describe_engine(op);
    co_return info.error.empty() ? error_code{} : errc::engine_unavailable;
}

awaitable<error_code> prewarm_containers(operation& op, container_report& report, std::shared_ptr<runner_impl> runner,
                                         request template_request, std::size_t count) {
    auto settings = std::move(template_request).values();
    runner->throw_if_shut_down();
    validate_container(settings);
    co_await resolve_mounts(settings);
    const auto path = co_await prepare_workspace_folder(op, *runner, settings);
    const auto workspace = co_await resolve_workspace_off_strand(path);
    const bool for_python = settings.warm_python || is_set(settings, settings.preload);
    const auto python = for_python ? std::optional{make_python_setup(settings, settings)} : std::nullopt;
    const auto key = co_await runner->choose_key(op, settings, workspace, python);
    runner->throw_if_shut_down();

    auto& puller = runner->puller();
    const auto& image = key.spec.image;
    const auto pass_gate = [&] {
        return puller.pass_gate(op, runner->new_run_id(), image, settings, settings.approval_token);
    };
    if (count > 0 && key.engine->capabilities().isolates && puller.must_pull_before_start(image)) {
        co_await pass_gate();
        co_await await_pull_until_shutdown(op, *runner, puller.pull_before_start(op, image));
    }
    const auto asked_at = clock::now();
    auto start_failure = co_await fill_pool(op, report, *runner, key, count);
    if (start_failure && puller.can_remedy(*start_failure, image)) {
        co_await pass_gate();
        co_await await_pull_until_shutdown(op, *runner, puller.pull_missing(op, image, asked_at));
        // A later call may have changed the count meanwhile.
        start_failure = co_await fill_pool(op, report, *runner, key, runner->pool().status_of(key).requested);
    }
    if (start_failure) {
        co_await runner->throw_start_failure(op, *start_failure);
    }
    co_return error_code{};
}

awaitable<error_code> sweep_everything(operation& op, container_report& report, std::shared_ptr<runner_impl> runner) {
    co_await sweep_leftovers(op, report, runner);
    if (auto* images = runner->engine->images()) {
        co_await images->remove_unused();
    }
    co_return error_code{};
}

awaitable<void> sweep_in_background(std::shared_ptr<runner_impl> runner) {
    operation op{runner->strand};
    container_report report;
    try {
        co_await sweep_leftovers(op, report, runner);
    } catch (const std::exception& thrown) {
        runner->log.warn(std::string{"cannot sweep the leftovers of dead owners: "} + thrown.what());
    }
}

awaitable<error_code> create_internal_network(operation& op, network_report& report,
                                              std::shared_ptr<runner_impl> runner, std::string name,
                                              bool connects_peers) {
    validate_network_name(name);
    co_await runner->require_engine(op);
    report.gateway = co_await runner->engine->create_network(std::move(name), connects_peers);
    co_return error_code{};
}

awaitable<error_code> build_sandbox_image(shared_operation op, image_report& report,
                                          std::shared_ptr<runner_impl> runner, std::string name, std::string base) {
    runner->throw_if_shut_down();
    auto& images = require_images(*runner, "build");
    validate_image_name(name);
    if (!base.empty()) {
        validate_image_name(base);
    }
    const auto id = runner->register_work(op);
    const scope_exit unregister{[&] { runner->unregister_work(id); }};
    co_await runner->require_engine(*op);
    co_await images.build_image(*op, runner->config, name, base, report.log);
    runner->pool().replace_image(name);
    co_return error_code{};
}

awaitable<error_code> pull_named_image(operation& op, image_report& report, std::shared_ptr<runner_impl> runner,
                                       std::string name) {
    runner->throw_if_shut_down();
    if (runner->engine->images() == nullptr) {
        throw failure{errc::invalid_request,
                      "this engine cannot pull an image; on Kubernetes each node pulls an image by itself"};
    }
    validate_image_name(name);
    const request::settings nobody;
    co_await runner->puller().pass_gate(op, runner->new_run_id(), name, nobody, {});
    co_await runner->require_engine(op);
    runner->throw_if_shut_down();
    co_await runner->puller().pull_now(op, std::move(name), report);
    co_return error_code{};
}

awaitable<error_code> import_into_store(shared_operation op, image_report& report, std::shared_ptr<runner_impl> runner,
                                        image_source source) {
    runner->throw_if_shut_down();
    auto& images = require_images(*runner, "import");
    if (source.archive.empty() || !source.name.empty()) {
        validate_image_name(source.name);
    }
    const auto id = runner->register_work(op);
    const scope_exit unregister{[&] { runner->unregister_work(id); }};
    co_await runner->require_engine(*op);
    const auto subject = source.archive.empty() ? source.name : source.archive.native();
    const line_handler on_progress = [&](std::string_view line) {
        runner->puller().report_progress(subject, report, line);
    };
    try {
        report.id = co_await images.import_image(*op, source, on_progress);
    } catch (const failure&) {
        throw;
    } catch (const std::exception& thrown) {
        throw failure{errc::import_failed, quote(subject) + " was not imported: " + thrown.what()};
    }
    co_return error_code{};
}

awaitable<error_code> remove_named_image(operation& op, image_report& /*report*/, std::shared_ptr<runner_impl> runner,
                                         std::string name) {
    auto& images = require_images(*runner, "remove");
    validate_image_name(name);
    co_await runner->require_engine(op);
    co_await images.remove_image_name(name);
    runner->pool().replace_image(name);
    co_return error_code{};
}

} // namespace cofferdam::detail
