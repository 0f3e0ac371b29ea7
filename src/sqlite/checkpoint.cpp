#include "sqlite/checkpoint.hpp"

#include "sqlite/connection.hpp"

namespace cofferdam::sqlite {

void checkpoint(const std::filesystem::path& file) {
    connection database{file};
    database.execute("PRAGMA busy_timeout = 2000");
    // A checkpoint that was blocked is no error to SQLite. Its row has the log's pages, and how many of them it moved.
    auto progress = database.query("PRAGMA wal_checkpoint(TRUNCATE)");
    if (progress.next() && progress.number(2) < progress.number(1)) {
        database.throw_error("another process is using it");
    }
}

} // namespace cofferdam::sqlite
