#pragma once

#include <string_view>

namespace cofferdam {

/// Whether `path` is `folder` or lies below it. Both must be normalized. The guest uses this too.
inline bool within(std::string_view path, std::string_view folder) {
    return path.starts_with(folder) && (path.size() == folder.size() || path[folder.size()] == '/');
}

/// Returns the path without its last name.
inline std::string_view parent_of(std::string_view path) {
    const auto slash = path.rfind('/');
    return path.substr(0, slash == std::string_view::npos ? 0 : slash);
}

} // namespace cofferdam
