#pragma once

#include <string_view>

namespace cofferdam {

/// Whether `path` is `folder` or lies below it. Both must be normalized. The guest uses this too.
inline bool within(std::string_view path, std::string_view folder) {
    return path.starts_with(folder) && (path.size() == folder.size() || path[folder.size()] == '/');
}

} // namespace cofferdam
