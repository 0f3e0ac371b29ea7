#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cofferdam {

/// The interface of the persistent storage for workspaces. `<cofferdam/sqlite_store.hpp>` has the built-in one.
///
/// A store holds file trees, each of which is a tenant's workspace or a snapshot of it. Trees refer to file content by
/// its hash. Every change must be atomic. Names and paths may contain any bytes. To a store, a workspace that has a
/// `workspace_id::name` is that of another tenant, whose name holds both and has up to 1,300 bytes.
///
/// Errors: a function reports failure by throwing a `std::exception` whose message names the cause.
/// Thread safety: `workspaces` calls these functions outside the event loop, so they may block. It calls them from
/// several threads at once, but changes a tree only while it holds that tree's `lock`.
class store {
public:
    /// The types of entry in a tree. The numeric values are stored, and never change.
    enum class kind : std::uint8_t {
        file = 0,       ///< A regular file.
        executable = 1, ///< A regular file with the executable bit set.
        folder = 2,     ///< A directory.
        link = 3,       ///< A symbolic link.
    };

    /// Describes one path in a tree.
    struct entry {
        kind type = kind::file; ///< The type of the entry.
        std::uint64_t size = 0; ///< The size in bytes of a file, or of a link's target path.
        std::string content;    ///< The SHA-256 of a file, as 32 raw bytes, or the target path of a link.
        /// The permissions. A link has none, and neither has an entry that was stored without them.
        std::optional<std::uint32_t> mode = {};
        /// The time of modification, in nanoseconds since 1970, unless the entry was stored without one.
        std::optional<std::int64_t> modified_ns = {};

        /// Returns whether the entry is a regular file, executable or not.
        [[nodiscard]] bool is_file() const noexcept { return type == kind::file || type == kind::executable; }

        /// Compares all members.
        bool operator==(const entry&) const = default;
    };

    /// Maps relative paths to their entries. Every parent folder of an entry has an entry too.
    using tree = std::map<std::string, entry>;

    /// Identifies a tree: a tenant's workspace, or one of its snapshots.
    struct name {
        std::string tenant;   ///< The tenant that owns the tree.
        std::string snapshot; ///< The name of the snapshot, or an empty string for the workspace itself.
    };

    /// Describes one tree in the `catalogue`.
    struct summary {
        store::name name;                            ///< The name of the tree.
        std::uint64_t entries = 0;                   ///< The number of files, folders and links.
        std::uint64_t bytes = 0;                     ///< The sum of the sizes of the entries.
        std::chrono::system_clock::time_point saved; ///< The time when the tree was last written.
        /// Which of the tenant's workspaces it belongs to. `workspaces` sets this, and a store leaves it empty.
        std::string workspace_name = {};
    };

    /// An exclusive lock on one tree, which works across processes.
    class lock {
    public:
        /// Releases the lock, and must do so quickly. The lock must also be released if its process dies.
        virtual ~lock() = default;

        /// Tries to acquire the lock without waiting for its holder. The caller retries until this returns true.
        virtual bool try_take() = 0;
    };

    /// Collects changes to one workspace, and applies them atomically on `commit`.
    class transaction {
    public:
        /// Rolls the changes back, unless they were committed.
        virtual ~transaction() = default;

        /// Returns whether the store already has the file content with this SHA-256.
        virtual bool has_content(const std::string& hash) = 0;

        /// Stores file content under `hash`. Each call of `next_part` returns more bytes, and an empty view marks the
        /// end. `next_part` may throw.
        virtual void add_content(const std::string& hash, const std::function<std::string_view()>& next_part) = 0;

        /// Adds or replaces the entry at `path`.
        virtual void put(const std::string& path, const entry& value) = 0;

        /// Removes the entry at `path`.
        virtual void erase(const std::string& path) = 0;

        /// Applies the changes, and returns the workspace's new revision.
        virtual std::string commit() = 0;
    };

    /// Destroys the object. The stored data remains.
    virtual ~store() = default;

    /// Returns an identifier that no other store has, and that stays the same for as long as the store exists. The
    /// constructor of `workspaces` calls this on its caller's thread.
    virtual std::string id() = 0;

    /// Returns the paths of this machine at which the store keeps its data. No command gets a folder that holds one.
    virtual std::vector<std::filesystem::path> local_files() { return {}; }

    /// Returns a lock that is not yet acquired. Once acquired, it excludes every other holder, in any process.
    ///
    /// `key` names the tree. For a workspace it is the tenant; for a snapshot it is the tenant, a NUL byte and the
    /// snapshot's name.
    virtual std::unique_ptr<lock> lock_for(const std::string& key) = 0;

    /// Returns a string that identifies the tree's current contents, or an empty string if the tree does not exist.
    ///
    /// Different contents must never have the same revision. A counter does not qualify, because a store that is
    /// restored from a backup would repeat its values.
    virtual std::string revision(const name& tree_name) = 0;

    /// Returns how many times `copy` has replaced the tenant's workspace. A folder on disk that predates the last
    /// replacement is written again.
    virtual std::uint64_t restores(const std::string& tenant) = 0;

    /// Returns all the entries of a tree, or none if the tree does not exist.
    virtual tree list(const name& tree_name) = 0;

    /// Returns a summary of every tree, sorted by name.
    virtual std::vector<summary> catalogue() = 0;

    /// Passes the file content stored under `hash` to `on_part`, piece by piece and in order.
    virtual void read_content(const std::string& hash, const std::function<void(std::string_view)>& on_part) = 0;

    /// Begins a transaction on the tenant's workspace, which is created if it does not exist.
    ///
    /// Throws if the workspace's revision is no longer `base_revision`.
    virtual std::unique_ptr<transaction> begin(const std::string& tenant, const std::string& base_revision) = 0;

    /// Creates or replaces the tree `to` as a copy of `from`. The two trees share their file content.
    virtual void copy(const name& from, const name& to) = 0;

    /// Deletes a tree. Its file content stays until `collect_garbage`.
    virtual void remove(const name& tree_name) = 0;

    /// Deletes the file content that no tree refers to, and returns its size in bytes.
    virtual std::uint64_t collect_garbage() = 0;
};

} // namespace cofferdam
