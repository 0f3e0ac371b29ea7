#pragma once

#include <cofferdam/store.hpp>

namespace cofferdam::sqlite {

/// A lock on a place in the file at `path`, chosen by the tenant's hash. The file stays empty.
std::unique_ptr<store::lock> make_range_lock(const std::string& path, const std::string& tenant);

} // namespace cofferdam::sqlite
