#pragma once

// Decides which additions to a tree to take when not all of them fit. Nothing here does any I/O.

#include <cstdint>
#include <map>
#include <set>
#include <string>

namespace cofferdam {

using path_set = std::set<std::string>;

/// An amount of what a tree is limited in. Sums stop at the largest value, since sizes are a guest's claim.
struct tree_size {
    std::uint64_t entries = 0;
    std::uint64_t bytes = 0;

    tree_size& operator+=(tree_size other);
    /// Each member stops at 0.
    tree_size& operator-=(tree_size other);
    [[nodiscard]] bool fits(tree_size room) const { return entries <= room.entries && bytes <= room.bytes; }
};

/// What one new or changed path adds to a tree.
struct addition {
    tree_size growth;
    std::uint64_t changed_ns = 0;
};

/// The outcome of `choose_additions`.
struct chosen_additions {
    path_set taken;
    std::map<std::string, tree_size> left_out; ///< The top of each subtree that does not fit, with its growth.
};

/// Shares `room` among the additions. Within each folder, the smallest subtree and then the oldest goes first.
///
/// A new folder that is too large as a whole, such as `node_modules`, is left out as a whole, so that it does not take
/// the room of later work. One that is too large because of a few of its entries loses only those.
chosen_additions choose_additions(const std::map<std::string, addition>& additions, tree_size room);

} // namespace cofferdam
