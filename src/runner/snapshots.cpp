#include "runner/snapshots.hpp"

#include "base/text.hpp"
#include "engine/image_name.hpp"
#include "runner/validation.hpp"

#include <algorithm>

namespace cofferdam::detail {
namespace {

/// Throws unless the sandbox can be saved as `name`, as far as that shows without asking the engine.
void validate_snapshot(const sandbox_impl& sandbox, const std::string& name) {
    const auto refuse_if = [](bool wrong, const std::string& cause) {
        if (wrong) {
            throw failure{errc::invalid_request, cause};
        }
    };
    refuse_if(sandbox.runner->engine->images() == nullptr, "Kubernetes and the host cannot save a sandbox as an image");
    refuse_if(!sandbox.original_template.values().has_writable_root(),
              "the sandbox's root file system is read-only, so a snapshot has nothing to save; open the sandbox with "
              "writable_root or as_built");
    validate_image_name(name);
    refuse_if(contains(name, "@") || name.starts_with("sha256:") || name.ends_with(':'),
              "a snapshot needs a name with an optional tag, which " + quote(name) + " is not");
    refuse_if(name.size() > 240, "a snapshot's name may have at most 240 characters");
    refuse_if(same_image_name(name, default_image), "a snapshot cannot have the name of the default image");
}

/// Throws if a snapshot would take `name` from anything but an earlier snapshot that was saved under it.
awaitable<void> require_free_name(image_store& images, std::string name) {
    const auto holder = co_await images.find_image(name);
    if (holder && !(holder->snapshot && same_image_name(holder->snapshot->name, name))) {
        throw failure{errc::invalid_request,
                      "the name " + quote(name) +
                          " belongs to an image that was not saved under it as a snapshot; choose another name, or "
                          "remove that image"};
    }
}

awaitable<std::string> open_and_save(operation& op, std::shared_ptr<sandbox_impl> sandbox, std::string image,
                                     std::string approval_token) {
    const sandbox_impl::activity activity{sandbox, sandbox_impl::activity::kind::snapshot};
    sandbox->throw_if_shut_down();
    validate_snapshot(*sandbox, image);
    co_await sandbox->prepare();
    const auto name = with_default_tag(image);
    co_await sandbox->pass_gate(op, policy::action::snapshot_sandbox, name, approval_token);
    co_await sandbox->ensure_open(op, approval_token);

    sandbox_impl::exclusive_use use{*sandbox};
    co_await use.acquire(op);
    auto& images = *sandbox->runner->engine->images();
    co_await require_free_name(images, name);
    auto home = co_await sandbox->home_for_snapshot(op);
    op.throw_if_cancelled();
    use.expect_pause();
    auto id = co_await images.save_snapshot(sandbox->container_name(), name, std::move(home));
    sandbox->runner->pool().replace_image(name);
    co_return id;
}

bool is_selected(const stored_image& image, const snapshot_filter& filter, std::chrono::system_clock::time_point now) {
    const auto& origin = *image.snapshot;
    const bool any_tag = repository_of(filter.name) == filter.name;
    if (!filter.name.empty() && !same_image_name(any_tag ? repository_of(origin.name) : origin.name, filter.name)) {
        return false;
    }
    // A name that the user has added makes the image the user's own.
    const bool only_its_own_name =
        std::ranges::all_of(image.names, [&](const auto& name) { return same_image_name(name, origin.name); });
    const auto age = std::chrono::floor<std::chrono::milliseconds>(std::max(now, origin.created) - origin.created);
    return age >= filter.older_than && (image.names.empty() || (filter.include_named && only_its_own_name));
}

} // namespace

awaitable<error_code> take_snapshot(operation& op, image_report& report, std::shared_ptr<sandbox_impl> sandbox,
                                    std::string image, std::string approval_token) {
    error_code error;
    try {
        report.id = co_await open_and_save(op, sandbox, image, approval_token);
    } catch (const failure& cause) {
        error = cause.code();
        report.error = cause.what();
        report.approval_id = cause.approval_id();
    } catch (const std::exception& thrown) {
        error = errc::snapshot_failed;
        report.error = "the snapshot " + quote(image) + " was not saved: " + thrown.what();
    }
    sandbox->close_if_drained();
    const auto& audit = sandbox->runner->gateway.audit();
    try {
        co_await audit.record_snapshot(sandbox->id, sandbox->original_template.values(), image, report);
    } catch (const std::exception& thrown) {
        sandbox->runner->log.warn(thrown.what());
        // The image exists by now, so the report keeps its id.
        if (!error) {
            throw failure{errc::audit_failed, std::string{"the snapshot was saved, but "} + thrown.what()};
        }
    }
    co_return error;
}

awaitable<error_code> remove_selected_snapshots(operation& op, snapshot_report& report,
                                                std::shared_ptr<runner_impl> runner, snapshot_filter filter) {
    if (filter.older_than.count() < 0) {
        throw failure{errc::invalid_request, "older_than must not be negative"};
    }
    if (!filter.name.empty()) {
        validate_image_name(filter.name);
    }
    auto* images = runner->engine->images();
    if (images == nullptr) {
        co_return error_code{};
    }
    co_await runner->require_engine(op);
    auto snapshots = co_await images->list_snapshots();
    const auto now = std::chrono::system_clock::now();
    std::erase_if(snapshots, [&](const auto& image) { return !is_selected(image, filter, now); });
    // The newest goes first, because the engine keeps a snapshot for as long as a later one is based on it.
    std::ranges::sort(snapshots, std::greater{}, [](const auto& image) { return image.snapshot->created; });
    for (const auto& image : snapshots) {
        op.throw_if_cancelled();
        try {
            const bool removed = co_await images->remove_image(image.id);
            if (removed) {
                report.removed.push_back(image.id);
            }
        } catch (const std::exception& thrown) {
            report.error = "cannot remove the snapshot " + quote(image.snapshot->name) + ": " + thrown.what();
        }
    }
    co_return report.error.empty() ? error_code{} : errc::snapshot_failed;
}

} // namespace cofferdam::detail
