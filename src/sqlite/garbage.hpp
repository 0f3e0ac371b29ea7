#pragma once

#include "sqlite/connection_pool.hpp"
#include "sqlite/disk_reserve.hpp"

namespace cofferdam::sqlite {

/// Deletes the content that no tree refers to, shrinks the database file, and returns the content's size.
///
/// Each change passes through the write-ahead log, which takes room first. So the work is done in transactions that
/// start small, and grow while the disk allows.
std::uint64_t collect_garbage(connection_pool& pool, disk_reserve& reserve);

} // namespace cofferdam::sqlite
