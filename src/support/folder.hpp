#pragma once

// The guest uses this too.

#include "support/descriptor.hpp"

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace cofferdam {

struct folder_entry {
    std::string name;
    std::uint64_t inode = 0;
    bool operator==(const folder_entry&) const = default;
};

/// The entries without "." and "..", stopping soon after `enough` of them. Nothing if the folder cannot be read.
std::optional<std::vector<folder_entry>> list_folder(const descriptor& folder, std::size_t enough = SIZE_MAX);

/// Empty if it is no link.
std::string link_target(int folder, const std::string& name);

/// Deletes everything below `root` but its direct entries in `keep`; false if something stays. It follows no link,
/// crosses no mount, and copes with any depth and any mode. No other process may be changing the tree.
bool empty_folder(const descriptor& root, const std::vector<folder_entry>& keep);

} // namespace cofferdam
