#pragma once

#include <cofferdam/store.hpp>

namespace cofferdam::sqlite {

/// Returns a lock on a byte range of the file at `path`, at an offset that the hash of `key` gives. The file stays
/// empty.
std::unique_ptr<store::lock> make_range_lock(const std::string& path, const std::string& key);

} // namespace cofferdam::sqlite
