#pragma once

#include <array>
#include <cstdint>

#include <sys/stat.h>

namespace cofferdam::filetree {

/// Returns the argument with which `futimens` and `utimensat` set only the time of modification. That is `count` parts
/// of a second since 1970, and may be negative.
inline std::array<timespec, 2> modification_time(std::int64_t count, std::int64_t per_second) {
    const auto rest = ((count % per_second) + per_second) % per_second;
    const auto seconds = (count / per_second) - (count % per_second < 0 ? 1 : 0);
    return {timespec{0, UTIME_OMIT}, timespec{seconds, rest * (1'000'000'000 / per_second)}};
}

} // namespace cofferdam::filetree
