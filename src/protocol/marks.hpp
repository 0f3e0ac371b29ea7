#pragma once

// What tells either end of a travelling workspace which paths have changed there. The guest uses this too.

#include "support/descriptor.hpp"

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>

#include <sys/stat.h>

namespace cofferdam::protocol {

/// Of a folder, only the mode. All zero if there is nothing at the path.
struct mark {
    std::uint32_t mode = 0;
    std::uint64_t size = 0;
    std::uint64_t inode = 0;
    std::uint64_t modified_ns = 0;
    std::uint64_t changed_ns = 0;

    static mark of(const struct stat& status);
    bool operator==(const mark&) const = default;
    auto fields() { return std::tie(mode, size, inode, modified_ns, changed_ns); }
};

/// By relative path.
using mark_map = std::map<std::string, mark>;

struct marking {
    mark_map marks;
    std::string fault; ///< Empty if the tree is within the limits.
};

/// Follows no link. It returns only once the clock has passed the latest change, so that any later one leaves another
/// mark. With `unlock`, what its owner may not read is made readable; otherwise such a folder counts as empty.
marking take_marks(const descriptor& root, std::uint64_t most_entries, bool unlock);

std::string encode_marks(mark_map marks);
std::optional<mark_map> decode_marks(std::string_view bytes);

} // namespace cofferdam::protocol
