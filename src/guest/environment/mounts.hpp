#pragma once

#include "protocol/messages.hpp"

namespace cofferdam::guest {

/// Returns the writable mount points in `mountinfo` that neither `setup` nor the kernel's own file systems explain.
/// An image's VOLUME lines create such mounts. They are host disk with no size limit, which no reset would wipe.
/// A writable root is that too, so with one only the mounts in a read-only workspace count.
std::vector<std::string> stray_mounts(std::string_view mountinfo, const protocol::setup& setup);

/// Whether `path` is a mount point, and a read-only one.
bool is_read_only_mount(std::string_view mountinfo, const std::string& path);

/// Returns the paths of all mounts.
std::vector<std::string> mount_points(std::string_view mountinfo);

/// Returns the paths of the writable mounts.
std::vector<std::string> writable_mounts(std::string_view mountinfo);

} // namespace cofferdam::guest
