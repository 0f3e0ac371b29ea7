// The public operations of `workspaces`.

#include "base/text.hpp"
#include "workspace/transfer.hpp"
#include "workspace/workspace_lock.hpp"

#include <boost/asio/strand.hpp>

namespace cofferdam {
namespace detail {
namespace {

using verb = workspace_order::verb;
using workspace::mirror;
using workspace::workspace_lock;

std::string describe(const store::name& which) {
    return (which.snapshot.empty() ? "workspace" : "snapshot " + quote(which.snapshot)) + " of " + quote(which.tenant);
}

void require_present(store& kept, const store::name& which) {
    if (kept.revision(which).empty()) {
        throw failure{errc::invalid_request, "there is no " + describe(which)};
    }
}

void copy_to_new(store& kept, const store::name& from, const store::name& to) {
    require_present(kept, from);
    if (!kept.revision(to).empty()) {
        throw failure{errc::invalid_request, "the " + describe(to) + " exists already"};
    }
    kept.copy(from, to);
}

void check_names(const workspace_order& order) {
    if (order.what != verb::catalogue && order.what != verb::collect) {
        workspace::check_name("tenant", order.name.tenant);
    }
    if (order.what == verb::snapshot || order.what == verb::restore) {
        workspace::check_name("snapshot", order.name.snapshot);
    }
    if (order.what == verb::fork) {
        workspace::check_name("tenant", order.other);
    } else if (contains(order.other, std::string_view{"\0", 1})) {
        throw failure{errc::invalid_request, "the folder's path contains a NUL byte"};
    }
}

/// Of the tree that it changes, if any. Reading takes no turn, and so works while a sandbox has the workspace.
std::string turn_needed(const workspace_order& order) {
    if (order.what == verb::snapshot || (order.what == verb::remove && !order.name.snapshot.empty())) {
        return order.name.tenant + '\0' + order.name.snapshot;
    }
    if (order.what == verb::import_from || order.what == verb::restore || order.what == verb::remove) {
        return order.name.tenant;
    }
    return order.what == verb::fork ? order.other : "";
}

void carry_out(workspaces_impl& state, const workspace_order& order, std::optional<workspace_lock>& mine,
               workspace_report& report) {
    auto& kept = *state.kept;
    const auto& name = order.name;
    const store::name current{name.tenant, {}};
    const bool copies_workspace =
        order.what == verb::snapshot ||
        (name.snapshot.empty() && (order.what == verb::fork || order.what == verb::export_to));
    if (copies_workspace && workspace::may_be_unsynced(state.home_of(name.tenant))) {
        report.warning = "the " + describe(current) +
                         " is in use, or its last run did not sync; what has changed since its last sync is left out";
    }
    switch (order.what) {
    case verb::import_from:
        report.changes = workspace::import_folder(state, name.tenant, order.other);
        break;
    case verb::export_to:
        require_present(kept, name);
        workspace::export_folder(kept, name, order.other);
        break;
    case verb::list:
        require_present(kept, name);
        report.files = kept.list(name);
        break;
    case verb::catalogue:
        report.catalogue = kept.catalogue();
        break;
    case verb::snapshot:
        copy_to_new(kept, current, name);
        break;
    case verb::restore:
        require_present(kept, name);
        kept.copy(name, current);
        break;
    case verb::fork:
        copy_to_new(kept, name, {order.other, {}});
        break;
    case verb::remove:
        // A workspace whose first sync failed has a folder and nothing else.
        if (!name.snapshot.empty() || !std::filesystem::exists(state.home_of(name.tenant))) {
            require_present(kept, name);
        } else {
            mine->with_mirror(&mirror::remove);
        }
        kept.remove(name);
        break;
    case verb::collect:
        report.freed_bytes = kept.collect_garbage();
        break;
    }
}

awaitable<void> manage_task(shared_operation op, reply<workspace_report> done, std::shared_ptr<workspaces_impl> state,
                            workspace_order order) {
    workspace_report report;
    error_code error;
    try {
        check_names(order);
        std::optional<workspace_lock> mine;
        if (auto whose = turn_needed(order); !whose.empty()) {
            mine.emplace(state, std::move(whose), *op);
            co_await mine->acquire(*op, clock::time_point::max());
        }
        const std::function<void()> work = [&] { carry_out(*state, order, mine, report); };
        co_await workspace::offload_storage(work);
    } catch (const std::exception& thrown) {
        error = failure::from(thrown, errc::store_failed).code();
        report.error = thrown.what();
    }
    done(error, std::move(report));
}

} // namespace

void manage(const std::shared_ptr<workspaces_impl>& state, workspace_order order, handler<workspace_report> done) {
    launch(state->io, asio::make_strand(state->io), std::move(done), manage_task, state, std::move(order));
}

} // namespace detail

workspaces::workspaces(executor_type io, std::shared_ptr<store> kept, const std::filesystem::path& folders,
                       workspace_options limits)
    : executor_(std::move(io)),
      state_(std::make_shared<detail::workspaces_impl>(executor_, std::move(kept), folders, limits)) {}

std::filesystem::path workspaces::folder_of(const std::string& tenant) const {
    return state_->home_of(tenant) + '/' + workspace::files_folder;
}

} // namespace cofferdam
