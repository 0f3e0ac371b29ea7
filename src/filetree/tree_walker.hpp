#pragma once

#include "filetree/entry_access.hpp"
#include "filetree/folder.hpp"

namespace cofferdam::filetree {

/// The limit on the depth of a tree that is scanned or streamed. Each level holds a descriptor.
inline constexpr std::size_t max_depth = 128;

/// What a `tree_walker` has arrived at.
enum class walk_event : std::uint8_t {
    entry,          ///< An entry of the current folder.
    folder_entered, ///< A subfolder that has become the current folder.
    folder_left,    ///< A subfolder that is finished. Its parent is the current folder again.
    open_failed,    ///< A subfolder that could not be opened, and is skipped.
    list_failed,    ///< The current folder, whose remaining entries could not be read.
    parent_lost,    ///< A subfolder from which the walk could not return, and so ends; see `bound_descriptors`.
};

/// Configures a `tree_walker`.
struct walk_options {
    /// The permissions to add to each subfolder that is entered, if it lacks them.
    mode_t folder_permissions = 0;
    /// Keeps only the two innermost folders open, instead of one for each level, and returns to the others through
    /// "..". If that leads to another folder, because a process has moved part of the tree, the walk ends.
    bool bound_descriptors = false;
};

/// Walks a tree one event at a time, so that the caller can pause between events.
///
/// It visits all entries of a folder, and then the subfolders for which the caller has called `enter_later`. Each step
/// goes from an open folder by one name, and follows no link. It does not recurse, and the only names that it keeps are
/// those of the subfolders that it has yet to enter.
class tree_walker {
public:
    /// Starts before the first entry of `root`, which must stay open during the walk.
    explicit tree_walker(int root, walk_options options = {});

    /// Advances to the next event. Returns nothing at the end. The root is neither entered nor left.
    std::optional<walk_event> next();

    /// At an `entry`, has the walk enter it after the remaining entries of the current folder.
    void enter_later() { pending_subfolders_.push_back(entry_.name); }
    /// At the start or at `folder_entered`, has the walk visit these entries instead of reading the current folder.
    void visit_only(std::vector<folder_entry> entries);
    /// At an `entry`, goes on to the subfolders of the current folder.
    void skip_remaining_entries() { visit_only({}); }

    /// The descriptor of the current folder, which is valid until `next`.
    [[nodiscard]] int folder() const { return levels_.size() == 1 ? root_ : levels_.back().folder.get(); }
    /// The path of the current folder, relative to the root. The root's is empty.
    [[nodiscard]] std::string folder_path() const { return path_.substr(0, levels_.back().path_size); }
    /// The number of names in the path of an entry of the current folder.
    [[nodiscard]] std::size_t depth() const { return levels_.size(); }

    /// The path of what the event is about, relative to the root.
    [[nodiscard]] const std::string& path() const { return path_; }
    /// The name of the entry or subfolder that the event is about.
    [[nodiscard]] const std::string& name() const { return entry_.name; }
    /// At an `entry`, its name and inode.
    [[nodiscard]] const folder_entry& entry() const { return entry_; }
    /// Calls `entry_status` for `name()` in the current folder.
    [[nodiscard]] std::optional<struct stat> status() const { return entry_status(folder(), name().c_str()); }
    /// The errno of an event that reports a failure.
    [[nodiscard]] int error() const { return error_; }

private:
    /// A folder on the way from the root to the current folder.
    struct level {
        descriptor folder;                     ///< Invalid for the root, and while it is closed to save descriptors.
        std::size_t path_size = 0;             ///< The length of its path, which is a prefix of `path_`.
        std::size_t first_subfolder = 0;       ///< Where its subfolders start in `pending_subfolders_`.
        std::pair<dev_t, ino_t> identity = {}; ///< Set while it is closed.
    };

    std::optional<folder_entry> next_entry();
    void move_to(folder_entry entry);
    walk_event enter_subfolder();
    walk_event leave_folder();

    int root_;
    walk_options options_;
    std::vector<level> levels_;
    std::vector<std::string> pending_subfolders_; ///< A stack for all levels.
    std::string path_;
    folder_entry entry_;
    int error_ = 0;
    bool lost_ = false;

    // The entries of the current folder come from `listed_entries_` if it is set, and otherwise from `reader_`.
    bool visiting_entries_ = true;
    std::optional<std::vector<folder_entry>> listed_entries_; ///< The next one is last.
    std::optional<folder_reader> reader_;
};

} // namespace cofferdam::filetree
