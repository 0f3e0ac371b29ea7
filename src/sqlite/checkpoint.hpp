#pragma once

#include <filesystem>

namespace cofferdam::sqlite {

/// Moves the write-ahead log's content into the database file, so that a copy of that file alone is complete.
///
/// SQLite does this when the last connection closes. Call it in a process that exits with its store still open.
/// Blocks. Throws `std::runtime_error`, also if another process keeps it from finishing for two seconds.
void checkpoint(const std::filesystem::path& file);

} // namespace cofferdam::sqlite
