#pragma once

#include "protocol/messages.hpp"

namespace cofferdam::guest {

/// Returns the writable mount points in `mountinfo` that neither `setup` nor the kernel's own file systems explain.
/// An image's VOLUME lines create such mounts. They are host disk with no size limit, which no reset would wipe.
std::vector<std::string> stray_mounts(std::string_view mountinfo, const protocol::setup& setup);

bool has_read_only_root(std::string_view mountinfo);

} // namespace cofferdam::guest
