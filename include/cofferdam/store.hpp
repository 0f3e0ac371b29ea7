#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cofferdam {

/// Where workspaces are kept. `<cofferdam/sqlite_store.hpp>` has the one that ships.
///
/// `workspaces` calls these functions off the loop, from several threads at once, and changes a tree only
/// while it holds that tree's `lock`. They may block, and throw a `std::exception` that names the cause. Each change
/// is atomic. Names and paths may hold any bytes.
class store {
public:
    /// The numbers are stored, and never change.
    enum class kind : std::uint8_t { file = 0, executable = 1, folder = 2, link = 3 };

    struct entry {
        kind type = kind::file;
        std::uint64_t size = 0; ///< Of a file or a link's target.
        std::string content;    ///< A file's SHA-256, as 32 bytes; a link's target.

        [[nodiscard]] bool is_file() const noexcept { return type == kind::file || type == kind::executable; }
        bool operator==(const entry&) const = default;
    };

    /// By relative path. The folders above each entry are in it too.
    using tree = std::map<std::string, entry>;

    /// A tenant's workspace or, if `snapshot` is not empty, a snapshot of it.
    struct name {
        std::string tenant;
        std::string snapshot;
    };

    struct summary {
        store::name name;
        std::uint64_t entries = 0;
        std::uint64_t bytes = 0;
        std::chrono::system_clock::time_point saved;
    };

    /// Destroying it lets go, and must be quick. A process that dies must let go too.
    class lock {
    public:
        virtual ~lock() = default;
        /// Does not wait for the holder. It is called again until it gives true.
        virtual bool try_take() = 0;
    };

    /// Destroying it before `commit` undoes it.
    class transaction {
    public:
        virtual ~transaction() = default;

        virtual bool has_content(const std::string& hash) = 0;
        /// `next_part` gives the bytes, and then an empty part. It may throw.
        virtual void add_content(const std::string& hash, const std::function<std::string_view()>& next_part) = 0;
        virtual void put(const std::string& path, const entry& value) = 0;
        virtual void erase(const std::string& path) = 0;
        /// Gives the new revision.
        virtual std::string commit() = 0;
    };

    virtual ~store() = default;

    /// Tells this store from any other, for as long as it exists.
    virtual std::string id() = 0;

    /// Not yet taken. It excludes every other holder, in any process. `key` is a tenant for its workspace, and for a
    /// snapshot the tenant, a NUL and the snapshot's name.
    virtual std::unique_ptr<lock> lock_for(const std::string& key) = 0;

    /// Empty if there is no such tree. Otherwise a text that no different tree ever has: not a counter, which a
    /// store that is restored from a backup would give again.
    virtual std::string revision(const name& tree_name) = 0;
    /// How often `copy` has replaced the tenant's workspace. A folder from before that is laid out anew.
    virtual std::uint64_t restores(const std::string& tenant) = 0;
    /// Empty if there is no such tree.
    virtual tree list(const name& tree_name) = 0;
    /// Sorted by name.
    virtual std::vector<summary> catalogue() = 0;
    virtual void read_content(const std::string& hash, const std::function<void(std::string_view)>& on_part) = 0;

    /// For changing the tenant's workspace, which is made if need be. Throws unless it is still at `base_revision`.
    virtual std::unique_ptr<transaction> begin(const std::string& tenant, const std::string& base_revision) = 0;
    /// Replaces `to`, which shares its content with `from`.
    virtual void copy(const name& from, const name& to) = 0;
    virtual void remove(const name& tree_name) = 0;
    /// Deletes the content that no tree has, and gives its size.
    virtual std::uint64_t collect_garbage() = 0;
};

} // namespace cofferdam
