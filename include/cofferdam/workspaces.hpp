#pragma once

#include <cofferdam/detail/initiation.hpp>
#include <cofferdam/result.hpp>
#include <cofferdam/store.hpp>

#include <concepts>
#include <filesystem>

namespace cofferdam {

/// Limits what one stored workspace may hold. A sync stores what fits and names the rest. An import that
/// does not fit stores nothing.
struct workspace_options {
    /// Constructs the defaults. Declaring this keeps the type from being an aggregate; see `request`.
    workspace_options() = default;

    std::uint64_t bytes = 1UL << 30U; ///< The limit on the total size.
    std::size_t entries = 100'000;    ///< The limit on the number of files, folders and links.
    std::size_t depth = 64;           ///< The limit on the number of components in a path, from 1 to 512.

    /// Patterns for what is never stored, such as `node_modules` or `*.pyc`. One with a slash matches a path from the
    /// workspace's root, and any other a name in any folder. What matches stays in the tenant's folder on disk.
    /// A path that is already stored is not ignored.
    std::vector<std::string> ignored;

    /// Called with a line of text when a run or an operation has waited a second for a workspace's lock. It may be
    /// called on any of the executor's threads, and must neither block nor throw.
    std::function<void(std::string_view)> on_wait;
};

/// Identifies a stored workspace. A tenant's name converts to the id of its default workspace.
struct workspace_id {
    /// Constructs the id of the tenant's default workspace.
    template <std::convertible_to<std::string> Text = std::string>
    workspace_id(Text&& tenant_name = {}) : tenant(std::forward<Text>(tenant_name)) {}

    /// Constructs the id of the tenant's workspace called `workspace_name`. See `request::workspace_name`.
    workspace_id(std::string tenant_name, std::string workspace_name)
        : tenant(std::move(tenant_name)), name(std::move(workspace_name)) {}

    std::string tenant; ///< The tenant that owns the workspace.
    std::string name;   ///< The name of the workspace, or an empty string for the tenant's default one.
};

/// Holds the outcome of an operation of `workspaces`. Each operation documents which members it sets.
struct workspace_report {
    /// The cause of the operation's error code.
    std::string error;

    /// What the operation did with unsynced work in the tenant's folder, if it could not simply store that.
    std::string warning;

    /// The paths that an import changed.
    sync_report changes;

    /// The entries of the workspace or snapshot that was listed.
    store::tree files;

    /// A summary of every workspace and snapshot.
    std::vector<store::summary> catalogue;

    /// The size of the content that garbage collection deleted.
    std::uint64_t freed_bytes = 0;
};

// The compiled implementation of the operations below. Not part of the public API.
namespace detail {
class workspaces_impl;

enum class workspace_action {
    import_from,
    export_to,
    list,
    catalogue,
    snapshot,
    restore,
    fork,
    remove,
    collect_garbage
};

/// The arguments of one operation of `workspaces`.
struct workspace_request {
    workspace_request(workspace_action requested_action, workspace_id id = {}, std::string snapshot_name = {},
                      std::string host_folder = {}, workspace_id copy_id = {})
        : action(requested_action), workspace(std::move(id)), snapshot(std::move(snapshot_name)),
          folder(std::move(host_folder)), copy(std::move(copy_id)) {}

    workspace_action action;
    workspace_id workspace;
    std::string snapshot;
    std::string folder; ///< For an import or an export.
    workspace_id copy;  ///< For a fork.
};

void start_workspace_request(const std::shared_ptr<workspaces_impl>& state, workspace_request req,
                             handler<workspace_report> done);
} // namespace detail

/// Keeps each tenant's files in a `store`, and writes them to a folder on disk for commands to use.
///
/// A run with `request::stored_workspace` waits for the workspace lock, updates the folder from the store, and runs its
/// command. It then syncs, which means that it saves the folder's changes to the store.
///
/// The operations of this class work on the store. Those that change a workspace take the same lock as its runs. A
/// snapshot, a fork and an export include the unsynced work in the tenant's folder. An empty `snapshot` argument means
/// the workspace itself, except that `async_snapshot` and `async_restore` need a name. Operations complete as those of
/// `runner` do.
///
/// Errors: every operation can fail with `errc::invalid_request` or `errc::store_failed`, and then leaves the store
/// unchanged.
/// Cancellation: all types are supported while an operation waits for its lock.
/// Thread safety: any member function may be called from any thread. Several runners may share one object.
class workspaces {
    using action = detail::workspace_action;
    using signature = void(error_code, workspace_report);

    template <class Token>
    auto initiate(detail::workspace_request req, Token& token) {
        return boost::asio::async_initiate<Token, signature>(
            detail::initiation<detail::workspaces_impl, detail::start_workspace_request>{state_, executor_}, token,
            std::move(req));
    }

public:
    /// The type of the executor associated with this object.
    using executor_type = boost::asio::any_io_executor;

    /// Constructs an object that uses the given store, and puts the tenants' folders below `folders`.
    ///
    /// `folders` is created if it is missing. The engine must be able to mount the folders below it. This constructor
    /// blocks on file I/O.
    ///
    /// Throws `std::invalid_argument` if the store is null or the depth limit is out of range, and `std::system_error`
    /// if `folders` cannot be created.
    workspaces(executor_type io, std::shared_ptr<store> backing_store, const std::filesystem::path& folders,
               workspace_options limits = {});

    /// Returns the executor that was passed to the constructor.
    [[nodiscard]] executor_type get_executor() const noexcept { return executor_; }

    /// Returns the folder to which the tenant's files are written. You may delete it while no run uses it; only
    /// unsynced changes are lost.
    [[nodiscard]] std::filesystem::path folder_of(const workspace_id& id) const;

    /// Adds the contents of the host folder `source` to the tenant's workspace, replacing entries with the same path.
    ///
    /// Handler signature: `void(error_code, workspace_report)`. The operation sets `changes`.
    template <boost::asio::completion_token_for<signature> Token = boost::asio::deferred_t>
    auto async_import(workspace_id id, const std::filesystem::path& source, Token&& token = {}) {
        return initiate<Token>({action::import_from, std::move(id), {}, source.native()}, token);
    }

    /// Writes the files of a workspace or snapshot to the host folder `target`, which must be empty or missing.
    ///
    /// Handler signature: `void(error_code, workspace_report)`.
    template <boost::asio::completion_token_for<signature> Token = boost::asio::deferred_t>
    auto async_export(workspace_id id, std::string snapshot, const std::filesystem::path& target, Token&& token = {}) {
        return initiate<Token>({action::export_to, std::move(id), std::move(snapshot), target.native()}, token);
    }

    /// Lists the files, folders and links of a workspace or snapshot.
    ///
    /// Handler signature: `void(error_code, workspace_report)`. The operation sets `files`.
    template <boost::asio::completion_token_for<signature> Token = boost::asio::deferred_t>
    auto async_list(workspace_id id, std::string snapshot, Token&& token = {}) {
        return initiate<Token>({action::list, std::move(id), std::move(snapshot)}, token);
    }

    /// Lists every workspace and snapshot in the store.
    ///
    /// Handler signature: `void(error_code, workspace_report)`. The operation sets `catalogue`.
    template <boost::asio::completion_token_for<signature> Token = boost::asio::deferred_t>
    auto async_catalogue(Token&& token = {}) {
        return initiate<Token>({action::catalogue}, token);
    }

    /// Saves the workspace as a snapshot. It must have no snapshot of that name yet.
    ///
    /// Handler signature: `void(error_code, workspace_report)`.
    template <boost::asio::completion_token_for<signature> Token = boost::asio::deferred_t>
    auto async_snapshot(workspace_id id, std::string snapshot, Token&& token = {}) {
        return initiate<Token>({action::snapshot, std::move(id), std::move(snapshot)}, token);
    }

    /// Replaces the workspace with the contents of a snapshot. Its folders on disk are written again for the next run.
    /// Any unsynced work is first saved as a snapshot, which the report's `warning` names.
    ///
    /// Handler signature: `void(error_code, workspace_report)`.
    template <boost::asio::completion_token_for<signature> Token = boost::asio::deferred_t>
    auto async_restore(workspace_id id, std::string snapshot, Token&& token = {}) {
        return initiate<Token>({action::restore, std::move(id), std::move(snapshot)}, token);
    }

    /// Creates the workspace `new_id`, which must not exist, as a copy of the workspace `id` or of one of its
    /// snapshots. The file content is shared, not duplicated.
    ///
    /// Handler signature: `void(error_code, workspace_report)`.
    template <boost::asio::completion_token_for<signature> Token = boost::asio::deferred_t>
    auto async_fork(workspace_id id, std::string snapshot, workspace_id new_id, Token&& token = {}) {
        return initiate<Token>({action::fork, std::move(id), std::move(snapshot), {}, std::move(new_id)}, token);
    }

    /// Deletes a snapshot. If `snapshot` is empty, it deletes the workspace and its folder, and keeps the snapshots.
    ///
    /// Handler signature: `void(error_code, workspace_report)`.
    template <boost::asio::completion_token_for<signature> Token = boost::asio::deferred_t>
    auto async_remove(workspace_id id, std::string snapshot, Token&& token = {}) {
        return initiate<Token>({action::remove, std::move(id), std::move(snapshot)}, token);
    }

    /// Deletes the file content that no workspace or snapshot refers to.
    ///
    /// Handler signature: `void(error_code, workspace_report)`. The operation sets `freed_bytes`.
    template <boost::asio::completion_token_for<signature> Token = boost::asio::deferred_t>
    auto async_collect_garbage(Token&& token = {}) {
        return initiate<Token>({action::collect_garbage}, token);
    }

private:
    friend class detail::workspaces_impl;

    executor_type executor_;
    std::shared_ptr<detail::workspaces_impl> state_;
};

} // namespace cofferdam
