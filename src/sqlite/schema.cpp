#include "sqlite/schema.hpp"

#include <chrono>
#include <thread>

namespace cofferdam::sqlite {
namespace {

constexpr std::int64_t application_id = 0x43666477; // "Cfdw"
constexpr std::int64_t format_version = 2;

// A new store is made in format 1, and then migrated like any other.
//
// Names are blobs, since they need not be text. `kind` is `store::kind`.
constexpr const char* create_tables_sql = R"sql(
    CREATE TABLE identity (id BLOB NOT NULL);
    INSERT INTO identity VALUES (randomblob(16));

    CREATE TABLE trees (
        id INTEGER PRIMARY KEY,
        tenant BLOB NOT NULL,
        snapshot BLOB NOT NULL,
        revision BLOB NOT NULL,
        saved_ms INTEGER NOT NULL,
        restores INTEGER NOT NULL DEFAULT 0,
        UNIQUE (tenant, snapshot));

    CREATE TABLE entries (
        tree INTEGER NOT NULL,
        path BLOB NOT NULL,
        kind INTEGER NOT NULL CHECK (kind BETWEEN 0 AND 3),
        size INTEGER NOT NULL,
        content BLOB NOT NULL,
        PRIMARY KEY (tree, path)) WITHOUT ROWID;

    CREATE TABLE contents (
        hash BLOB NOT NULL,
        part INTEGER NOT NULL,
        bytes BLOB NOT NULL,
        PRIMARY KEY (hash, part));
)sql";

// An entry of format 1 has NULL in both columns. The table is renamed so that a process of an earlier release, which
// still has the store open, fails to read it and drops no mode or time.
constexpr const char* migrate_to_2_sql = R"sql(
    ALTER TABLE entries RENAME TO paths;
    ALTER TABLE paths ADD COLUMN mode INTEGER;
    ALTER TABLE paths ADD COLUMN modified_ns INTEGER;
    PRAGMA user_version = 2;
)sql";

std::int64_t version_of(connection& database) {
    return database.query_number("PRAGMA user_version");
}

bool is_empty(connection& database) {
    return database.query_number("SELECT count(*) FROM sqlite_master") == 0;
}

} // namespace

void prepare_schema(connection& database) {
    if (is_empty(database)) {
        database.execute("PRAGMA auto_vacuum = INCREMENTAL; BEGIN IMMEDIATE");
        if (is_empty(database)) {
            database.execute(create_tables_sql + ("PRAGMA application_id = " + std::to_string(application_id)) +
                             "; PRAGMA user_version = 1");
        }
        database.execute("COMMIT");
    }
    if (database.query_number("PRAGMA application_id") != application_id) {
        database.throw_error("it is some other SQLite database");
    }
    if (version_of(database) == 1) {
        database.execute("BEGIN IMMEDIATE");
        if (version_of(database) == 1) {
            database.execute(migrate_to_2_sql);
        }
        database.execute("COMMIT");
    }
    if (const auto version = version_of(database); version != format_version) {
        database.throw_error("it has format " + std::to_string(version) + ", and this build reads format " +
                             std::to_string(format_version));
    }
    // SQLite does not wait by itself when two processes make this change together.
    for (int tries = 0; !database.try_execute("PRAGMA journal_mode = WAL"); ++tries) {
        if (tries == 1000) {
            database.throw_error("it stays locked");
        }
        std::this_thread::sleep_for(std::chrono::milliseconds{5});
    }
}

} // namespace cofferdam::sqlite
