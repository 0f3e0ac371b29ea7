#pragma once

#include <cofferdam/store.hpp>

#include <filesystem>

namespace cofferdam {

/// Opens the database, or makes it, for its owner alone. Link `cofferdam::sqlite`.
///
/// Any number of processes on one machine may share the file. It must be on a local file system.
/// Blocks. Throws `std::runtime_error`, also for a file that is something else, or from a later release.
std::shared_ptr<store> open_sqlite_store(const std::filesystem::path& file);

} // namespace cofferdam
