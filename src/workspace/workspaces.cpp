// The public operations of `workspaces`.

#include "base/text.hpp"
#include "workspace/transfer.hpp"
#include "workspace/workspace_key.hpp"
#include "workspace/workspace_lock.hpp"

#include <boost/asio/strand.hpp>

namespace cofferdam {
namespace detail {
namespace {

using workspace::staged_tree;
using workspace::tenant_folder;
using workspace::workspace_lock;

std::string describe_tree(const store::name& tree_name) {
    const auto id = workspace::id_of(tree_name.tenant);
    const auto whole = workspace::describe_workspace(id);
    return tree_name.snapshot.empty()
               ? whole.substr(std::string_view{"the "}.size())
               : "snapshot " + quote(tree_name.snapshot) + " of " + (id.name.empty() ? quote(id.tenant) : whole);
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
        workspace::check_id(req.workspace);
    }
    if (req.action == workspace_action::snapshot || req.action == workspace_action::restore) {
        workspace::check_name("snapshot", req.snapshot);
    }
    if (req.action == workspace_action::fork) {
        workspace::check_id(req.copy);
    } else if (contains(req.folder, std::string_view{"\0", 1})) {
        throw failure{errc::invalid_request, "the folder's path contains a NUL byte"};
    }
}

/// Returns the lock key of the workspace or snapshot that the request changes, or an empty string if it changes none.
/// Reading waits for no lock, and so works while a sandbox has the workspace.
std::string lock_key(const workspace_request& req) {
    if (req.action == workspace_action::snapshot || (req.action == workspace_action::remove && !req.snapshot.empty())) {
        return workspace::key_of(req.workspace) + '\0' + req.snapshot;
    }
    if (req.action == workspace_action::import_from || req.action == workspace_action::restore ||
        req.action == workspace_action::remove) {
        return workspace::key_of(req.workspace);
    }
    return req.action == workspace_action::fork ? workspace::key_of(req.copy) : "";
}

/// Whether the request takes the present state of a workspace, and not that of a snapshot.
bool reads_workspace(const workspace_request& req) {
    return req.action == workspace_action::snapshot ||
           (req.snapshot.empty() &&
            (req.action == workspace_action::fork || req.action == workspace_action::export_to));
}

/// Saves the unsynced work in the tenant's folder. If a run or a sandbox has the workspace, which may last for hours,
/// this returns a tree with the folder's present state instead of waiting.
awaitable<std::unique_ptr<staged_tree>> save_unsynced_work(operation& op, workspace_report& report,
                                                           std::shared_ptr<workspaces_impl> state, std::string tenant) {
    bool unsynced = false;
    const std::function<void()> look = [&] { unsynced = workspace::may_be_unsynced(state->tenant_path(tenant)); };
    co_await workspace::offload_storage(look);
    if (!unsynced) {
        co_return nullptr;
    }
    std::optional<workspace_lock> lock{std::in_place, state, tenant, op};
    const bool is_free = co_await lock->try_acquire(op);
    if (!is_free) {
        lock.reset();
    }
    std::unique_ptr<staged_tree> staged;
    const auto sync = [&](tenant_folder& folder) {
        const auto conflicts = folder.check_out(true);
        const auto excess = folder.sync(true).error;
        report.warning = conflicts + (conflicts.empty() || excess.empty() ? "" : "; ") + excess;
    };
    const std::function<void()> save = [&] {
        if (lock) {
            lock->with_folder(sync);
            return;
        }
        tenant_folder folder{*state->backing_store, tenant, state->tenant_path(tenant), state->limits};
        if (folder.is_behind_store()) {
            report.warning = "the workspace is in use, and newer than its folder here, so this lacks any unsynced work "
                             "in that folder";
            return;
        }
        staged = folder.stage();
        if (staged && !staged->left_out.empty()) {
            report.warning = "the workspace is over its limits, so this lacks " + staged->left_out;
        }
        if (staged && !staged->warning.empty()) {
            report.warning += (report.warning.empty() ? "" : "; ") + staged->warning;
        }
    };
    co_await workspace::offload_storage(save);
    co_return staged;
}

/// Does the work of a request, and blocks. `staged` stands for the workspace, unless it is null.
void apply_to_store(workspaces_impl& state, const workspace_request& req, std::optional<workspace_lock>& lock,
                    std::unique_ptr<staged_tree> staged, workspace_report& report) {
    auto& backing_store = *state.backing_store;
    const store::name name{workspace::key_of(req.workspace), req.snapshot};
    const store::name current{name.tenant, {}};
    const auto& stored_source = reads_workspace(req) ? current : name;
    const auto& source = staged ? staged->name() : stored_source;
    switch (req.action) {
    case workspace_action::import_from:
        report.changes = workspace::import_folder(state, name.tenant, req.folder);
        break;
    case workspace_action::export_to:
        require_present(backing_store, source);
        workspace::export_folder(backing_store, source, req.folder);
        break;
    case workspace_action::list:
        require_present(backing_store, name);
        report.files = backing_store.list(name);
        break;
    case workspace_action::catalogue:
        report.catalogue = backing_store.catalogue();
        std::erase_if(report.catalogue, staged_tree::is_staged);
        for (auto& tree : report.catalogue) {
            auto id = workspace::id_of(tree.name.tenant);
            tree.name.tenant = std::move(id.tenant);
            tree.workspace_name = std::move(id.name);
        }
        break;
    case workspace_action::snapshot:
        copy_to_new(backing_store, source, name);
        break;
    case workspace_action::restore:
        require_present(backing_store, name);
        lock->with_folder([&](tenant_folder& folder) {
            report.warning = folder.keep_unsynced_work();
            backing_store.copy(name, current);
            if (!report.warning.empty()) {
                folder.remove();
            }
        });
        break;
    case workspace_action::fork:
        copy_to_new(backing_store, source, {workspace::key_of(req.copy), {}});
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
        staged_tree::remove_abandoned(backing_store);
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
    std::unique_ptr<staged_tree> staged;
    if (reads_workspace(req)) {
        staged = co_await save_unsynced_work(op, report, state, workspace::key_of(req.workspace));
    }
    const std::function<void()> work = [&] { apply_to_store(*state, req, lock, std::move(staged), report); };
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

std::filesystem::path workspaces::folder_of(const workspace_id& id) const {
    return state_->tenant_path(workspace::key_of(id)) + '/' + workspace::files_folder;
}

} // namespace cofferdam
