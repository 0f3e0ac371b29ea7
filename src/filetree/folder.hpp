#pragma once

// Operations on one open folder. Like everything in filetree/, they are also compiled into the guest.

#include "posix/descriptor.hpp"

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace cofferdam {

/// A name in a folder, with the inode that it refers to.
struct folder_entry {
    std::string name;
    std::uint64_t inode = 0;
    bool operator==(const folder_entry&) const = default;
};

/// Reads a folder's entries one at a time, without "." and "..".
class folder_reader {
public:
    /// Starts at the first entry. `folder` must stay open while the reader is used.
    explicit folder_reader(int folder);
    explicit folder_reader(const descriptor& folder) : folder_reader(folder.get()) {}

    /// Returns nothing at the end, and after a failure, which sets errno.
    std::optional<folder_entry> next();
    [[nodiscard]] bool failed() const { return failed_; }

private:
    int folder_;
    bool failed_;
    alignas(std::uint64_t) std::array<char, 2048> block_;
    std::size_t position_ = 0;
    std::size_t size_ = 0;
};

/// Returns the entries without "." and "..", or nothing if the folder cannot be read. It may stop early once it has
/// `enough` of them.
std::optional<std::vector<folder_entry>> list_folder(int folder, std::size_t enough = SIZE_MAX);
inline std::optional<std::vector<folder_entry>> list_folder(const descriptor& folder, std::size_t enough = SIZE_MAX) {
    return list_folder(folder.get(), enough);
}

/// Returns the target of a symbolic link, or an empty string if `name` is not one.
std::string link_target(int folder, const std::string& name);

/// Deletes everything below `root`, except its direct entries that are in `keep`. Returns false, with errno set, if
/// anything else remains. It gives the same guarantees as `filetree::remove_tree`.
bool empty_folder(const descriptor& root, const std::vector<folder_entry>& keep);

} // namespace cofferdam
