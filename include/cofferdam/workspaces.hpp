#pragma once

#include <cofferdam/detail/initiation.hpp>
#include <cofferdam/result.hpp>
#include <cofferdam/store.hpp>

#include <filesystem>

namespace cofferdam {

/// What one workspace may hold. A sync or an import beyond them is refused whole.
struct workspace_options {
    workspace_options() = default; ///< Not an aggregate; see `request`.

    std::uint64_t bytes = 1UL << 30U;
    std::size_t entries = 100'000; ///< Files, folders and links.
    std::size_t depth = 64;        ///< Names in one path. At most 512.
};

/// What an operation of `workspaces` gives. Each says which fields it sets.
struct workspace_report {
    std::string error;   ///< The cause of an error code.
    std::string warning; ///< Of an export, a snapshot or a fork: the folder may have work that is not synced.
    sync_report changes;
    store::tree files;
    std::vector<store::summary> catalogue;
    std::uint64_t freed_bytes = 0;
};

namespace detail {
class depot;

struct workspace_order {
    enum class verb { import_from, export_to, list, catalogue, snapshot, restore, fork, remove, collect };

    workspace_order(verb to_do, std::string whose = {}, std::string which = {}, std::string with = {})
        : what(to_do), name{std::move(whose), std::move(which)}, other(std::move(with)) {}

    verb what;
    store::name name;
    std::string other; ///< A folder or a tenant.
};

void manage(const std::shared_ptr<depot>& state, workspace_order order, handler<workspace_report> done);
} // namespace detail

/// Each tenant's files, kept in a store and laid out in a folder for commands. A run that has
/// `request::stored_workspace` waits for its turn, brings the folder up to date, and afterwards stores what changed.
///
/// The operations work on the store. Those that change a workspace take turns with its runs; the others see its last
/// sync. Where they take a `snapshot`, an empty one means the workspace itself.
///
/// Handler: `void(error_code, workspace_report)`, as for `runner`'s operations.
/// Errors: `errc::invalid_request` or `errc::store_failed`. The store is then unchanged.
/// Cancellation: any level, until the operation has its turn.
/// Threads: any member function may be called from any thread. Several runners may share one object.
class workspaces {
    using order = detail::workspace_order;
    using signature = void(error_code, workspace_report);

    template <class Token>
    auto initiate(order operation, Token& token) {
        return boost::asio::async_initiate<Token, signature>(
            detail::initiation<detail::depot, detail::manage>{state_, executor_}, token, std::move(operation));
    }

public:
    using executor_type = boost::asio::any_io_executor;

    /// The tenants' folders go below `folders`, which is made if need be. The engine must be able to mount them.
    /// Blocks. Throws `std::invalid_argument` or `std::system_error`.
    workspaces(executor_type io, std::shared_ptr<store> kept, const std::filesystem::path& folders,
               workspace_options limits = {});

    [[nodiscard]] executor_type get_executor() const noexcept { return executor_; }

    /// Where the tenant's files are laid out. While no run uses it, it may be deleted; only unsynced work is lost.
    [[nodiscard]] std::filesystem::path folder_of(const std::string& tenant) const;

    /// Adds the content of a host folder to the workspace, over what has the same path. Sets `changes`.
    template <boost::asio::completion_token_for<signature> Token = boost::asio::deferred_t>
    auto async_import(std::string tenant, const std::filesystem::path& source, Token&& token = {}) {
        return initiate<Token>({order::verb::import_from, std::move(tenant), {}, source.native()}, token);
    }

    /// Writes the files to a host folder, which must be empty or missing.
    template <boost::asio::completion_token_for<signature> Token = boost::asio::deferred_t>
    auto async_export(std::string tenant, std::string snapshot, const std::filesystem::path& target,
                      Token&& token = {}) {
        return initiate<Token>({order::verb::export_to, std::move(tenant), std::move(snapshot), target.native()},
                               token);
    }

    /// Sets `files`.
    template <boost::asio::completion_token_for<signature> Token = boost::asio::deferred_t>
    auto async_list(std::string tenant, std::string snapshot, Token&& token = {}) {
        return initiate<Token>({order::verb::list, std::move(tenant), std::move(snapshot)}, token);
    }

    /// Sets `catalogue`: every workspace and snapshot.
    template <boost::asio::completion_token_for<signature> Token = boost::asio::deferred_t>
    auto async_catalogue(Token&& token = {}) {
        return initiate<Token>({order::verb::catalogue}, token);
    }

    /// Keeps the workspace as it is now, under a name that must be new.
    template <boost::asio::completion_token_for<signature> Token = boost::asio::deferred_t>
    auto async_snapshot(std::string tenant, std::string snapshot, Token&& token = {}) {
        return initiate<Token>({order::verb::snapshot, std::move(tenant), std::move(snapshot)}, token);
    }

    /// Makes the workspace what the snapshot is. Its folders are laid out anew, without any unsynced work.
    template <boost::asio::completion_token_for<signature> Token = boost::asio::deferred_t>
    auto async_restore(std::string tenant, std::string snapshot, Token&& token = {}) {
        return initiate<Token>({order::verb::restore, std::move(tenant), std::move(snapshot)}, token);
    }

    /// Gives a tenant that has no workspace a copy of another's, or of its snapshot. No content is copied.
    template <boost::asio::completion_token_for<signature> Token = boost::asio::deferred_t>
    auto async_fork(std::string tenant, std::string snapshot, std::string new_tenant, Token&& token = {}) {
        return initiate<Token>({order::verb::fork, std::move(tenant), std::move(snapshot), std::move(new_tenant)},
                               token);
    }

    /// Deletes a snapshot; or the workspace and its folder, but not its snapshots.
    template <boost::asio::completion_token_for<signature> Token = boost::asio::deferred_t>
    auto async_remove(std::string tenant, std::string snapshot, Token&& token = {}) {
        return initiate<Token>({order::verb::remove, std::move(tenant), std::move(snapshot)}, token);
    }

    /// Deletes the content that no workspace or snapshot has. Sets `freed_bytes`.
    template <boost::asio::completion_token_for<signature> Token = boost::asio::deferred_t>
    auto async_collect_garbage(Token&& token = {}) {
        return initiate<Token>({order::verb::collect}, token);
    }

private:
    friend class detail::depot;

    executor_type executor_;
    std::shared_ptr<detail::depot> state_;
};

} // namespace cofferdam
