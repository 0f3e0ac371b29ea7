#include "base/text.hpp"
#include "posix/files.hpp"
#include "sqlite/range_lock.hpp"
#include "sqlite/schema.hpp"

#include <cofferdam/sqlite_store.hpp>

#include <mutex>

#include <sys/stat.h>

namespace cofferdam {
namespace sqlite {
namespace {

/// A connection for each thread that is at work. Readers never wait; writers take turns.
class connections {
public:
    explicit connections(std::string path) : path_(std::move(path)) {}

    class lease {
    public:
        lease(connections& from, bool to_write) : from_(from), database_(from.take()) {
            if (to_write) {
                // SQLite would make this process's writers poll for each other.
                writing_ = std::unique_lock{from.writer_};
                database_->run("BEGIN IMMEDIATE");
            }
        }
        lease(const lease&) = delete;
        lease& operator=(const lease&) = delete;

        ~lease() {
            if (database_->roll_back()) {
                const std::lock_guard lock{from_.mutex_};
                from_.idle_.push_back(std::move(database_));
            }
        }

        connection& operator*() const { return *database_; }
        connection* operator->() const { return database_.get(); }

    private:
        connections& from_;
        std::unique_lock<std::mutex> writing_;
        std::unique_ptr<connection> database_;
    };

    lease for_reading() { return {*this, false}; }
    /// In a transaction, which is undone unless it is committed.
    lease for_writing() { return {*this, true}; }

private:
    std::unique_ptr<connection> take() {
        if (const std::lock_guard lock{mutex_}; !idle_.empty()) {
            auto last = std::move(idle_.back());
            idle_.pop_back();
            return last;
        }
        return std::make_unique<connection>(path_);
    }

    std::string path_;
    std::mutex mutex_;
    std::vector<std::unique_ptr<connection>> idle_;
    std::mutex writer_;
};

/// 0 if there is none.
std::int64_t find_tree(connection& database, const store::name& which) {
    return database.number("SELECT id FROM trees WHERE tenant = ? AND snapshot = ?", which.tenant, which.snapshot);
}

std::string revision_of(connection& database, const store::name& which) {
    auto row =
        database.ask("SELECT revision FROM trees WHERE tenant = ? AND snapshot = ?", which.tenant, which.snapshot);
    return std::string{row.next() ? row.bytes(0) : ""};
}

/// Makes it if need be, and gives its id.
std::int64_t save_tree(connection& database, const store::name& which, const std::string& revision) {
    const auto now = std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now().time_since_epoch());
    database.run("INSERT INTO trees (tenant, snapshot, revision, saved_ms) VALUES (?1, ?2, ?3, ?4) "
                 "ON CONFLICT (tenant, snapshot) DO UPDATE SET revision = ?3, saved_ms = ?4",
                 which.tenant, which.snapshot, revision, now.count());
    return find_tree(database, which);
}

class sqlite_transaction final : public store::transaction {
public:
    sqlite_transaction(connections& all, const store::name& which, const std::string& base_revision)
        : database_(all.for_writing()) {
        if (revision_of(*database_, which) != base_revision) {
            database_->refuse("the workspace of " + quote(which.tenant) + " has been changed out of turn");
        }
        tree_ = save_tree(*database_, which, revision_);
    }

    bool has_content(const std::string& hash) override {
        return database_->number("SELECT 1 FROM contents WHERE hash = ? AND part = 0", hash) != 0;
    }

    void add_content(const std::string& hash, const std::function<std::string_view()>& next_part) override {
        std::int64_t count = 0;
        for (auto part = next_part(); !part.empty(); part = next_part()) {
            database_->run("INSERT INTO contents VALUES (?, ?, ?)", hash, count++, part);
        }
    }

    void put(const std::string& path, const store::entry& what) override {
        database_->run("REPLACE INTO entries VALUES (?, ?, ?, ?, ?)", tree_, path, static_cast<std::int64_t>(what.type),
                       static_cast<std::int64_t>(what.size), what.content);
    }

    void erase(const std::string& path) override {
        database_->run("DELETE FROM entries WHERE tree = ? AND path = ?", tree_, path);
    }

    std::string commit() override {
        database_->run("COMMIT");
        return revision_;
    }

private:
    connections::lease database_;
    std::string revision_ = random_name(32);
    std::int64_t tree_ = 0;
};

class sqlite_store final : public store {
public:
    explicit sqlite_store(const std::string& path) : locks_(path + "-locks"), connections_(path) {
        prepare_schema(*connections_.for_reading());
    }

    std::string id() override {
        const auto database = connections_.for_reading();
        auto row = database->ask("SELECT id FROM identity");
        return to_hex(row.next() ? row.bytes(0) : "");
    }

    std::unique_ptr<lock> lock_for(const std::string& key) override { return make_range_lock(locks_, key); }

    std::string revision(const name& which) override { return revision_of(*connections_.for_reading(), which); }

    std::uint64_t restores(const std::string& tenant) override {
        return static_cast<std::uint64_t>(connections_.for_reading()->number(
            "SELECT restores FROM trees WHERE tenant = ? AND snapshot = x''", tenant));
    }

    tree list(const name& which) override {
        const auto database = connections_.for_reading();
        tree files;
        for (auto row = database->ask("SELECT path, kind, size, content FROM entries JOIN trees ON tree = id "
                                      "WHERE tenant = ? AND snapshot = ? ORDER BY path",
                                      which.tenant, which.snapshot);
             row.next();) {
            files.emplace_hint(files.end(), row.bytes(0),
                               entry{static_cast<kind>(row.number(1)), static_cast<std::uint64_t>(row.number(2)),
                                     std::string{row.bytes(3)}});
        }
        return files;
    }

    std::vector<summary> catalogue() override {
        const auto database = connections_.for_reading();
        std::vector<summary> all;
        for (auto row = database->ask("SELECT tenant, snapshot, count(path), total(size), saved_ms FROM trees "
                                      "LEFT JOIN entries ON tree = id GROUP BY id ORDER BY tenant, snapshot");
             row.next();) {
            all.push_back({{std::string{row.bytes(0)}, std::string{row.bytes(1)}},
                           static_cast<std::uint64_t>(row.number(2)),
                           static_cast<std::uint64_t>(row.number(3)),
                           std::chrono::system_clock::time_point{std::chrono::milliseconds{row.number(4)}}});
        }
        return all;
    }

    void read_content(const std::string& hash, const std::function<void(std::string_view)>& on_part) override {
        const auto database = connections_.for_reading();
        for (auto row = database->ask("SELECT bytes FROM contents WHERE hash = ? ORDER BY part", hash); row.next();) {
            on_part(row.bytes(0));
        }
    }

    std::unique_ptr<transaction> begin(const std::string& tenant, const std::string& base_revision) override {
        return std::make_unique<sqlite_transaction>(connections_, name{tenant, {}}, base_revision);
    }

    void copy(const name& from, const name& to) override {
        const auto database = connections_.for_writing();
        const auto source = find_tree(*database, from);
        if (source == 0) {
            database->refuse("there is no tree to copy");
        }
        database->run("UPDATE trees SET restores = restores + 1 WHERE id = ?", find_tree(*database, to));
        if (const auto target = save_tree(*database, to, revision_of(*database, from)); target != source) {
            database->run("DELETE FROM entries WHERE tree = ?", target);
            database->run("INSERT INTO entries SELECT ?, path, kind, size, content FROM entries WHERE tree = ?", target,
                          source);
        }
        database->run("COMMIT");
    }

    void remove(const name& which) override {
        const auto database = connections_.for_writing();
        const auto id = find_tree(*database, which);
        database->run("DELETE FROM entries WHERE tree = ?", id);
        database->run("DELETE FROM trees WHERE id = ?", id);
        database->run("COMMIT");
    }

    std::uint64_t collect_garbage() override {
        const auto database = connections_.for_writing();
        const auto freed = database->number(
            "SELECT total(length(bytes)) FROM contents WHERE hash NOT IN (SELECT content FROM entries WHERE kind < 2)");
        database->run("DELETE FROM contents WHERE hash NOT IN (SELECT content FROM entries WHERE kind < 2)");
        database->run("PRAGMA incremental_vacuum");
        database->run("COMMIT");
        return static_cast<std::uint64_t>(freed);
    }

private:
    std::string locks_;
    connections connections_;
};

} // namespace
} // namespace sqlite

std::shared_ptr<store> open_sqlite_store(const std::filesystem::path& file) {
    // Not by opening it: closing any descriptor of a file drops all of SQLite's locks on it in this process.
    if (::mknod(file.c_str(), S_IFREG | S_IRUSR | S_IWUSR, 0) != 0 && errno != EEXIST) {
        throw_errno("make the store", file.native());
    }
    // Every path to one database must lead to the same locks.
    return std::make_shared<sqlite::sqlite_store>(std::filesystem::canonical(file));
}

} // namespace cofferdam
