#pragma once

#include "protocol/messages.hpp"

#include <algorithm>
#include <filesystem>
#include <optional>

namespace cofferdam {

/// Returns how many bytes a copy from a container may add below `folder`, which need not exist yet. The guest's watch
/// of the disk does not see such a copy, so this holds it to the same limit and the same reserve. Blocks.
inline std::uint64_t room_for_copy(const std::filesystem::path& folder, std::optional<std::uint64_t> disk_limit) {
    auto room = std::min<std::uint64_t>(disk_limit.value_or(INT64_MAX), INT64_MAX) + protocol::max_disk_overshoot;
    std::error_code error;
    for (auto path = std::filesystem::absolute(folder, error);; path = path.parent_path()) {
        if (const auto space = std::filesystem::space(path, error); !error && space.capacity != 0) {
            const auto spare = space.available - std::min(space.available, protocol::disk_reserve(space.capacity));
            room = std::min(room, std::max<std::uint64_t>(spare, protocol::small_write));
        }
        if (!error || !path.has_relative_path()) {
            return room;
        }
    }
}

} // namespace cofferdam
