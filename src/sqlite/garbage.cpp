#include "sqlite/garbage.hpp"

#include <algorithm>

namespace cofferdam::sqlite {
namespace {

/// Runs one transaction, in which `work` returns whether it has found anything to do.
template <class Work>
bool run_garbage_step(connection_pool& pool, Work work) {
    const auto database = pool.for_writing();
    // Where SQLite overwrites deleted pages, it would write all of the garbage to the log.
    // The pages are cut off the file instead.
    database->execute("PRAGMA secure_delete = FAST");
    const bool found = work(*database);
    database->run("COMMIT");
    return found;
}

/// Deletes the content of up to `count` files, and returns its size. It is 0 only if there is none left.
std::int64_t delete_garbage(connection& database, std::int64_t count) {
    std::vector<std::string> hashes;
    for (auto row = database.query("SELECT DISTINCT hash FROM contents "
                                   "WHERE hash NOT IN (SELECT content FROM paths WHERE kind < 2) LIMIT ?",
                                   count);
         row.next();) {
        hashes.emplace_back(row.bytes(0));
    }
    std::int64_t bytes = 0;
    for (const auto& hash : hashes) {
        bytes += database.query_number("SELECT total(length(bytes)) FROM contents WHERE hash = ?", hash);
        database.run("DELETE FROM contents WHERE hash = ?", hash);
    }
    return bytes;
}

/// Gives up to `count` free pages back to the file system. Returns whether there were any.
bool shrink_file(connection& database, std::int64_t count) {
    const auto free_pages = database.query_number("PRAGMA freelist_count");
    database.execute("PRAGMA incremental_vacuum(" + std::to_string(count) + ')');
    return database.query_number("PRAGMA freelist_count") < free_pages;
}

} // namespace

std::uint64_t collect_garbage(connection_pool& pool, disk_reserve& reserve) {
    constexpr std::int64_t most_files = 1L << 17U;
    constexpr std::int64_t most_pages = 4096;
    std::int64_t freed = 0;
    bool has_garbage = true;
    bool has_free_pages = true;
    for (std::int64_t size = 16; has_garbage || has_free_pages;) {
        try {
            // This moves the last step to the database file, so that the next one reuses the log's room.
            pool.for_reading()->execute("PRAGMA wal_checkpoint(PASSIVE)");
            if (has_free_pages) {
                has_free_pages = run_garbage_step(
                    pool, [&](connection& database) { return shrink_file(database, std::min(size, most_pages)); });
            } else {
                std::int64_t bytes = 0;
                has_garbage = has_free_pages = run_garbage_step(
                    pool, [&](connection& database) { return (bytes = delete_garbage(database, size)) > 0; });
                freed += bytes;
            }
            size = std::min(2 * size, most_files);
        } catch (const disk_full& thrown) {
            if (reserve.release()) {
                continue;
            }
            if (size == 1) {
                throw disk_full{thrown.what() + std::string{"; free about 1 MiB on its disk, and collect again"}};
            }
            size = std::max<std::int64_t>(size / 8, 1);
        }
    }
    return static_cast<std::uint64_t>(freed);
}

} // namespace cofferdam::sqlite
