#pragma once

#include <cofferdam/store.hpp>

#include <filesystem>
#include <functional>

namespace cofferdam {

/// Opens the SQLite database `file` as a `store`. A missing file is created, with access for its owner only.
///
/// Link `cofferdam::sqlite` to use this function. Any number of processes on one machine may share the file, which must
/// be on a local file system. This function blocks on file I/O.
///
/// Throws `std::runtime_error` if the file cannot be opened, is not a Cofferdam store, or has a later release's format.
std::shared_ptr<store> open_sqlite_store(const std::filesystem::path& file);

/// The same, but calls `on_wait` with a line of text when an operation has waited a second for another process's
/// transaction. It is called on the waiting thread, and must not throw.
std::shared_ptr<store> open_sqlite_store(const std::filesystem::path& file,
                                         std::function<void(std::string_view)> on_wait);

} // namespace cofferdam
