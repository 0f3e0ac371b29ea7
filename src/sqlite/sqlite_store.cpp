#include "base/text.hpp"
#include "posix/files.hpp"
#include "sqlite/garbage.hpp"
#include "sqlite/range_lock.hpp"
#include "sqlite/schema.hpp"

#include <cofferdam/sqlite_store.hpp>

#include <sys/stat.h>

namespace cofferdam {
namespace sqlite {
namespace {

/// Returns the id of a workspace or snapshot, or 0 if there is none.
std::int64_t find_tree(connection& database, const store::name& tree_name) {
    return database.query_number("SELECT id FROM trees WHERE tenant = ? AND snapshot = ?", tree_name.tenant,
                                 tree_name.snapshot);
}

std::string revision_of(connection& database, const store::name& tree_name) {
    auto row = database.query("SELECT revision FROM trees WHERE tenant = ? AND snapshot = ?", tree_name.tenant,
                              tree_name.snapshot);
    return std::string{row.next() ? row.bytes(0) : ""};
}

/// Sets the revision of a workspace or snapshot, which is created if it is missing, and returns its id.
std::int64_t save_tree(connection& database, const store::name& tree_name, const std::string& revision) {
    const auto now = std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now().time_since_epoch());
    database.run("INSERT INTO trees (tenant, snapshot, revision, saved_ms) VALUES (?1, ?2, ?3, ?4) "
                 "ON CONFLICT (tenant, snapshot) DO UPDATE SET revision = ?3, saved_ms = ?4",
                 tree_name.tenant, tree_name.snapshot, revision, now.count());
    return find_tree(database, tree_name);
}

/// A change to one workspace, which holds the database's write lock until it is destroyed.
class sqlite_transaction final : public store::transaction {
public:
    sqlite_transaction(connection_pool& pool, const store::name& tree_name, const std::string& base_revision)
        : database_(pool.for_writing()) {
        if (revision_of(*database_, tree_name) != base_revision) {
            database_->throw_error("the workspace of " + quote(tree_name.tenant) + " has been changed out of turn");
        }
        tree_id_ = save_tree(*database_, tree_name, revision_);
    }

    bool has_content(const std::string& hash) override {
        return database_->query_number("SELECT 1 FROM contents WHERE hash = ? AND part = 0", hash) != 0;
    }

    void add_content(const std::string& hash, const std::function<std::string_view()>& next_part) override {
        std::int64_t count = 0;
        for (auto part = next_part(); !part.empty(); part = next_part()) {
            database_->run("INSERT INTO contents VALUES (?, ?, ?)", hash, count++, part);
        }
    }

    void put(const std::string& path, const store::entry& value) override {
        database_->run("REPLACE INTO paths VALUES (?, ?, ?, ?, ?, ?, ?)", tree_id_, path,
                       static_cast<std::int64_t>(value.type), static_cast<std::int64_t>(value.size), value.content,
                       std::optional<std::int64_t>{value.mode}, value.modified_ns);
    }

    void erase(const std::string& path) override {
        database_->run("DELETE FROM paths WHERE tree = ? AND path = ?", tree_id_, path);
    }

    std::string commit() override {
        database_->run("COMMIT");
        return revision_;
    }

private:
    pooled_connection database_;
    std::string revision_ = random_name(32);
    std::int64_t tree_id_ = 0;
};

/// The `store` that keeps everything in one SQLite database, with a lock file beside it.
class sqlite_store final : public store {
public:
    sqlite_store(std::filesystem::path given_path, const std::string& path, wait_listener on_wait)
        : given_path_(std::move(given_path)), path_(path), lock_file_(path + "-locks"), reserve_(path + "-reserve"),
          pool_(path, std::move(on_wait)) {
        reserve_.use_if_full([this] { prepare_schema(*pool_.for_reading()); });
        reserve_.fill();
    }

    std::string id() override {
        const auto database = pool_.for_reading();
        auto row = database->query("SELECT id FROM identity");
        return to_hex(row.next() ? row.bytes(0) : "");
    }

    std::vector<std::filesystem::path> local_files() override {
        return {given_path_, path_ + "-wal", path_ + "-shm", lock_file_};
    }

    std::unique_ptr<lock> lock_for(const std::string& key) override { return make_range_lock(lock_file_, key); }

    std::string revision(const name& tree_name) override { return revision_of(*pool_.for_reading(), tree_name); }

    std::uint64_t restores(const std::string& tenant) override {
        return static_cast<std::uint64_t>(pool_.for_reading()->query_number(
            "SELECT restores FROM trees WHERE tenant = ? AND snapshot = x''", tenant));
    }

    tree list(const name& tree_name) override {
        const auto database = pool_.for_reading();
        tree files;
        for (auto row = database->query(
                 "SELECT path, kind, size, content, mode, modified_ns FROM paths JOIN trees ON tree = id "
                 "WHERE tenant = ? AND snapshot = ? ORDER BY path",
                 tree_name.tenant, tree_name.snapshot);
             row.next();) {
            files.emplace_hint(files.end(), row.bytes(0),
                               entry{static_cast<kind>(row.number(1)), static_cast<std::uint64_t>(row.number(2)),
                                     std::string{row.bytes(3)}, row.optional_number(4), row.optional_number(5)});
        }
        return files;
    }

    std::vector<summary> catalogue() override {
        const auto database = pool_.for_reading();
        std::vector<summary> summaries;
        for (auto row = database->query("SELECT tenant, snapshot, count(path), total(size), saved_ms FROM trees "
                                        "LEFT JOIN paths ON tree = id GROUP BY id ORDER BY tenant, snapshot");
             row.next();) {
            summaries.push_back({{std::string{row.bytes(0)}, std::string{row.bytes(1)}},
                                 static_cast<std::uint64_t>(row.number(2)),
                                 static_cast<std::uint64_t>(row.number(3)),
                                 std::chrono::system_clock::time_point{std::chrono::milliseconds{row.number(4)}}});
        }
        return summaries;
    }

    void read_content(const std::string& hash, const std::function<void(std::string_view)>& on_part) override {
        const auto database = pool_.for_reading();
        for (auto row = database->query("SELECT bytes FROM contents WHERE hash = ? ORDER BY part", hash); row.next();) {
            on_part(row.bytes(0));
        }
    }

    std::unique_ptr<transaction> begin(const std::string& tenant, const std::string& base_revision) override {
        return std::make_unique<sqlite_transaction>(pool_, name{tenant, {}}, base_revision);
    }

    void copy(const name& from, const name& to) override {
        const auto database = pool_.for_writing();
        const auto source = find_tree(*database, from);
        if (source == 0) {
            database->throw_error("there is no tree to copy");
        }
        database->run("UPDATE trees SET restores = restores + 1 WHERE id = ?", find_tree(*database, to));
        if (const auto target = save_tree(*database, to, revision_of(*database, from)); target != source) {
            database->run("DELETE FROM paths WHERE tree = ?", target);
            database->run(
                "INSERT INTO paths SELECT ?, path, kind, size, content, mode, modified_ns FROM paths WHERE tree = ?",
                target, source);
        }
        database->run("COMMIT");
    }

    void remove(const name& tree_name) override {
        reserve_.use_if_full([&] {
            const auto database = pool_.for_writing();
            const auto id = find_tree(*database, tree_name);
            database->run("DELETE FROM paths WHERE tree = ?", id);
            database->run("DELETE FROM trees WHERE id = ?", id);
            database->run("COMMIT");
        });
    }

    std::uint64_t collect_garbage() override {
        const auto freed = sqlite::collect_garbage(pool_, reserve_);
        reserve_.fill();
        return freed;
    }

private:
    std::filesystem::path given_path_; ///< Links in it are not resolved.
    std::string path_;
    std::string lock_file_;
    disk_reserve reserve_; ///< It is made again after the connections have closed and deleted their files.
    connection_pool pool_;
};

} // namespace
} // namespace sqlite

std::shared_ptr<store> open_sqlite_store(const std::filesystem::path& file) {
    return open_sqlite_store(file, {});
}

std::shared_ptr<store> open_sqlite_store(const std::filesystem::path& file,
                                         std::function<void(std::string_view)> on_wait) {
    // The file is created without opening it, since closing any descriptor of a file drops all of SQLite's locks on it
    // in this process.
    if (::mknod(file.c_str(), S_IFREG | S_IRUSR | S_IWUSR, 0) != 0 && errno != EEXIST) {
        throw_errno("make the store", file.native());
    }
    // Every path to one database must lead to the same locks.
    return std::make_shared<sqlite::sqlite_store>(absolute(file), std::filesystem::canonical(file), std::move(on_wait));
}

} // namespace cofferdam
