#pragma once

#include <climits>
#include <string>
#include <string_view>

namespace cofferdam::filetree {

/// Returns the name under which the losing version of a conflict is kept, beside the entry `name`. `tag` is new for
/// each sync.
inline std::string conflict_name(std::string_view name, std::string_view tag) {
    const auto suffix = ".conflict-" + std::string{tag};
    if (name.size() + suffix.size() <= NAME_MAX) {
        return std::string{name} + suffix;
    }
    // The hash tells apart names that differ only in the part that is cut off.
    const auto hash = '-' + std::to_string(std::hash<std::string_view>{}(name));
    return std::string{name.substr(0, NAME_MAX - suffix.size() - hash.size())} + hash + suffix;
}

} // namespace cofferdam::filetree
