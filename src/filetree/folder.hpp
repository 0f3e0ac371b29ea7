#pragma once

// The guest uses this too.

#include "posix/descriptor.hpp"

#include <array>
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

/// Reads a folder's entries one at a time, without "." and "..".
class folder_reader {
public:
    /// Starts at the first entry. `folder` must outlive the reader.
    explicit folder_reader(const descriptor& folder);

    /// Returns nothing at the end, and after a failure.
    std::optional<folder_entry> next();
    [[nodiscard]] bool failed() const { return failed_; }

private:
    int folder_;
    bool failed_;
    alignas(std::uint64_t) std::array<char, 2048> block_;
    std::size_t position_ = 0;
    std::size_t size_ = 0;
};

/// The entries without "." and "..", stopping soon after `enough` of them. Nothing if the folder cannot be read.
std::optional<std::vector<folder_entry>> list_folder(const descriptor& folder, std::size_t enough = SIZE_MAX);

/// Empty if it is no link.
std::string link_target(int folder, const std::string& name);

/// Deletes everything below `root` but its direct entries in `keep`; false if something stays. It follows no link,
/// crosses no mount, and copes with any depth and any mode. No other process may be changing the tree.
bool empty_folder(const descriptor& root, const std::vector<folder_entry>& keep);

} // namespace cofferdam
