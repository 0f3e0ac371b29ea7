// The public operations of `workspaces`.

#include "base/text.hpp"
#include "workspace/transfer.hpp"
#include "workspace/workspace_lock.hpp"

#include <boost/asio/strand.hpp>

namespace cofferdam {
namespace detail {
namespace {

using workspace::tenant_folder;
using workspace::workspace_lock;

std::string describe_tree(const store::name& tree_name) {
    return (tree_name.snapshot.empty() ? "workspace" : "snapshot " + quote(tree_name.snapshot)) + " of " +
           quote(tree_name.tenant);
}

void require_present(store& backing_store, const store::name& tree_name) {
    if (backing_store.revision(tree_name).empty()) {
        throw failure{errc::invalid_request, "there is no " + describe_tree(tree_name)};
    }
}

void copy_to_new(store& backing_store, const store::name& from, const store::name& to) {
    require_present(backing_store, from);
    if (!backing_store.revision(to).empty()) {
        throw failure{errc::invalid_request, "the " + describe_tree(to) + " exists already"};
    }
    backing_store.copy(from, to);
}

void check_names(const workspace_request& req) {
    if (req.action != workspace_action::catalogue && req.action != workspace_action::collect_garbage) {
        workspace::check_name("tenant", req.name.tenant);
    }
    if (req.action == workspace_action::snapshot || req.action == workspace_action::restore) {
        workspace::check_name("snapshot", req.name.snapshot);
    }
    if (req.action == workspace_action::fork) {
        workspace::check_name("tenant", req.argument);
    } else if (contains(req.argument, std::string_view{"\0", 1})) {
        throw failure{errc::invalid_request, "the folder's path contains a NUL byte"};
    }
}

/// Returns the lock key of the workspace or snapshot that the request changes, or an empty string if it changes none.
/// Reading takes no lock, and so works while a sandbox has the workspace.
std::string lock_key(const workspace_request& req) {
    if (req.action == workspace_action::snapshot ||
        (req.action == workspace_action::remove && !req.name.snapshot.empty())) {
        return req.name.tenant + '\0' + req.name.snapshot;
    }
    if (req.action == workspace_action::import_from || req.action == workspace_action::restore ||
        req.action == workspace_action::remove) {
        return req.name.tenant;
    }
    return req.action == workspace_action::fork ? req.argument : "";
}

/// Does the work of a request, and blocks.
void apply_to_store(workspaces_impl& state, const workspace_request& req, std::optional<workspace_lock>& lock,
                    workspace_report& report) {
    auto& backing_store = *state.backing_store;
    const auto& name = req.name;
    const store::name current{name.tenant, {}};
    const bool copies_workspace =
        req.action == workspace_action::snapshot ||
        (name.snapshot.empty() && (req.action == workspace_action::fork || req.action == workspace_action::export_to));
    if (copies_workspace && workspace::may_be_unsynced(state.tenant_path(name.tenant))) {
        report.warning = "the " + describe_tree(current) +
                         " is in use, or its last run did not sync; what has changed since its last sync is left out";
    }
    switch (req.action) {
    case workspace_action::import_from:
        report.changes = workspace::import_folder(state, name.tenant, req.argument);
        break;
    case workspace_action::export_to:
        require_present(backing_store, name);
        workspace::export_folder(backing_store, name, req.argument);
        break;
    case workspace_action::list:
        require_present(backing_store, name);
        report.files = backing_store.list(name);
        break;
    case workspace_action::catalogue:
        report.catalogue = backing_store.catalogue();
        break;
    case workspace_action::snapshot:
        copy_to_new(backing_store, current, name);
        break;
    case workspace_action::restore:
        require_present(backing_store, name);
        backing_store.copy(name, current);
        break;
    case workspace_action::fork:
        copy_to_new(backing_store, name, {req.argument, {}});
        break;
    case workspace_action::remove:
        // A workspace whose first sync failed has a folder and nothing else.
        if (!name.snapshot.empty() || !std::filesystem::exists(state.tenant_path(name.tenant))) {
            require_present(backing_store, name);
        } else {
            lock->with_folder(&tenant_folder::remove);
        }
        backing_store.remove(name);
        break;
    case workspace_action::collect_garbage:
        report.freed_bytes = backing_store.collect_garbage();
        break;
    }
}

awaitable<error_code> run_workspace_request(operation& op, workspace_report& report,
                                            std::shared_ptr<workspaces_impl> state, workspace_request req) {
    check_names(req);
    std::optional<workspace_lock> lock;
    if (auto key = lock_key(req); !key.empty()) {
        lock.emplace(state, std::move(key), op);
        co_await lock->acquire(op, never);
    }
    const std::function<void()> work = [&] { apply_to_store(*state, req, lock, report); };
    co_await workspace::offload_storage(work);
    co_return error_code{};
}

} // namespace

void start_workspace_request(const std::shared_ptr<workspaces_impl>& state, workspace_request req,
                             handler<workspace_report> done) {
    start_operation({state->io, asio::make_strand(state->io), errc::store_failed}, std::move(done),
                    run_workspace_request, state, std::move(req));
}

} // namespace detail

workspaces::workspaces(executor_type io, std::shared_ptr<store> backing_store, const std::filesystem::path& folders,
                       workspace_options limits)
    : executor_(std::move(io)), state_(std::make_shared<detail::workspaces_impl>(executor_, std::move(backing_store),
                                                                                 folders, std::move(limits))) {}

std::filesystem::path workspaces::folder_of(const std::string& tenant) const {
    return state_->tenant_path(tenant) + '/' + workspace::files_folder;
}

} // namespace cofferdam
