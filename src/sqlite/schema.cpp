#include "sqlite/schema.hpp"

#include <chrono>
#include <thread>

namespace cofferdam::sqlite {
namespace {

constexpr std::int64_t application_id = 0x43666477; // "Cfdw"
constexpr std::int64_t format_version = 1;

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

bool is_empty(connection& database) {
    return database.query_number("SELECT count(*) FROM sqlite_master") == 0;
}

} // namespace

void prepare_schema(connection& database) {
    if (is_empty(database)) {
        database.execute("PRAGMA auto_vacuum = INCREMENTAL; BEGIN IMMEDIATE");
        if (is_empty(database)) {
            database.execute(create_tables_sql + ("PRAGMA application_id = " + std::to_string(application_id)) +
                             "; PRAGMA user_version = " + std::to_string(format_version));
        }
        database.execute("COMMIT");
    }
    if (database.query_number("PRAGMA application_id") != application_id) {
        database.throw_error("it is some other SQLite database");
    }
    if (const auto version = database.query_number("PRAGMA user_version"); version != format_version) {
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
