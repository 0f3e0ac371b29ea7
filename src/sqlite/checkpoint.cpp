#include "sqlite/checkpoint.hpp"

#include "sqlite/connection.hpp"

namespace cofferdam::sqlite {

void checkpoint(const std::filesystem::path& file) {
    connection{file}.execute("PRAGMA busy_timeout = 2000; PRAGMA wal_checkpoint(TRUNCATE)");
}

} // namespace cofferdam::sqlite
