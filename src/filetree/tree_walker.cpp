#include "filetree/tree_walker.hpp"

#include <algorithm>

namespace cofferdam::filetree {
namespace {

/// Returns zeros on failure.
std::pair<dev_t, ino_t> device_and_inode(const descriptor& folder) {
    struct stat status{};
    ::fstat(folder.get(), &status);
    return {status.st_dev, status.st_ino};
}

} // namespace

tree_walker::tree_walker(int root, walk_options options) : root_(root), options_(options), levels_(1) {}

void tree_walker::visit_only(std::vector<folder_entry> entries) {
    std::reverse(entries.begin(), entries.end());
    listed_entries_ = std::move(entries);
    reader_.reset();
}

std::optional<walk_event> tree_walker::next() {
    if (lost_) {
        return std::nullopt;
    }
    path_.resize(levels_.back().path_size);
    const auto first_subfolder = levels_.back().first_subfolder;
    if (visiting_entries_) {
        if (auto entry = next_entry()) {
            move_to(*std::move(entry));
            return walk_event::entry;
        }
        error_ = reader_ && reader_->failed() ? errno : 0;
        visiting_entries_ = false;
        listed_entries_.reset();
        reader_.reset();
        std::reverse(pending_subfolders_.begin() + static_cast<std::ptrdiff_t>(first_subfolder),
                     pending_subfolders_.end());
        // ENOENT means that the folder has been deleted, and so has no more entries.
        if (error_ != 0 && error_ != ENOENT) {
            return walk_event::list_failed;
        }
    }
    if (pending_subfolders_.size() > first_subfolder) {
        return enter_subfolder();
    }
    return levels_.size() > 1 ? std::optional{leave_folder()} : std::nullopt;
}

std::optional<folder_entry> tree_walker::next_entry() {
    if (!listed_entries_) {
        return (reader_ ? *reader_ : reader_.emplace(folder())).next();
    }
    if (listed_entries_->empty()) {
        return std::nullopt;
    }
    auto entry = std::move(listed_entries_->back());
    listed_entries_->pop_back();
    return entry;
}

void tree_walker::move_to(folder_entry entry) {
    entry_ = std::move(entry);
    if (!path_.empty()) {
        path_ += '/';
    }
    path_ += entry_.name;
}

walk_event tree_walker::enter_subfolder() {
    move_to({std::move(pending_subfolders_.back())});
    pending_subfolders_.pop_back();
    auto subfolder = open_subfolder(folder(), name().c_str(), options_.folder_permissions);
    if (!subfolder) {
        error_ = errno;
        return walk_event::open_failed;
    }
    // The current folder has just proved searchable, so its ".." can lead back to its parent.
    if (options_.bound_descriptors && levels_.size() > 2) {
        if (auto& parent = levels_[levels_.size() - 2]; parent.folder) {
            parent.identity = device_and_inode(parent.folder);
            parent.folder.close();
        }
    }
    levels_.push_back({std::move(subfolder), path_.size(), pending_subfolders_.size()});
    visiting_entries_ = true;
    return walk_event::folder_entered;
}

walk_event tree_walker::leave_folder() {
    auto& parent = levels_[levels_.size() - 2];
    entry_ = {path_.substr(parent.path_size == 0 ? 0 : parent.path_size + 1)};
    if (levels_.size() > 2 && !parent.folder) {
        parent.folder = open_subfolder(folder(), "..");
        if (!parent.folder || device_and_inode(parent.folder) != parent.identity) {
            error_ = parent.folder ? ESTALE : errno;
            lost_ = true;
            return walk_event::parent_lost;
        }
    }
    levels_.pop_back();
    return walk_event::folder_left;
}

} // namespace cofferdam::filetree
