#pragma once

#include <cofferdam/store.hpp>

namespace cofferdam::workspace {

/// A workspace of no tenant, which exists in the store until this object is destroyed.
///
/// A store takes changes only to workspaces. So a state that is to become a snapshot or a fork, without being the
/// tenant's own, is written here and then copied. Every function blocks.
class staged_tree {
public:
    explicit staged_tree(store& backing_store);
    staged_tree(const staged_tree&) = delete;
    staged_tree& operator=(const staged_tree&) = delete;
    ~staged_tree();

    [[nodiscard]] const store::name& name() const { return name_; }

    /// Whether a tree of the catalogue is a staged one.
    static bool is_staged(const store::summary& tree);
    /// Removes the staged trees that killed processes have left.
    static void remove_abandoned(store& backing_store);

    std::string left_out; ///< Names what the tree lacks, as `change_scan::left_out` does.
    std::string warning;  ///< Names the files that kept changing, and so are as of the last sync.

private:
    store& store_;
    store::name name_;
};

} // namespace cofferdam::workspace
