#include "oci_helper/change_copier.hpp"

#include "filetree/change_stamp.hpp"
#include "filetree/node_reader.hpp"
#include "posix/files.hpp"
#include "posix/mapped_writes.hpp"
#include "posix/paths.hpp"

#include <ctime>

namespace cofferdam::oci_helper {
namespace {

using filetree::node;

std::int64_t coarse_now_ns() {
    timespec now{};
    static_cast<void>(::clock_gettime(CLOCK_REALTIME_COARSE, &now));
    return static_cast<std::int64_t>(filetree::to_nanoseconds(now));
}

/// Returns whether every later change to the open file will move its change time, which is `changed_ns`.
bool will_show_changes(const descriptor& file, std::int64_t changed_ns, std::uint64_t size) {
    // A second change within one tick of the clock gets the same time. Waiting costs less than a large copy.
    for (int waits = 0; size > 1UL << 18U && changed_ns >= coarse_now_ns() && waits < 20; ++waits) {
        ::usleep(1000);
    }
    // The kernel gives a lease only if nobody has the file open or mapped for writing. On tmpfs, even a later mapping
    // may not move the time.
    const bool has_no_writer = file_system_type(file) != TMPFS_MAGIC && ::fcntl(file.get(), F_SETLEASE, F_RDLCK) == 0;
    ::fcntl(file.get(), F_SETLEASE, F_UNLCK);
    return changed_ns < coarse_now_ns() && (has_no_writer || expose_mapped_writes(file));
}

/// Passes on the content of a folder as that of `folder`.
class relocating_sink final : public filetree::node_sink {
public:
    relocating_sink(const std::string& folder, node_sink& next) : prefix_(folder + '/'), next_(next) {}

    bool add(node entry) override {
        if (entry.path.empty()) {
            return true;
        }
        entry.path.insert(0, prefix_);
        entry.target.insert(0, entry.is_hard_link ? prefix_ : "");
        return next_.add(std::move(entry));
    }
    bool write(std::uint64_t offset, std::string_view bytes) override { return next_.write(offset, bytes); }
    bool copy_from(const descriptor& file, std::uint64_t size) override { return next_.copy_from(file, size); }

private:
    std::string prefix_;
    node_sink& next_;
};

/// Reads an upper folder, and passes on the entries that have changed, with the folders above them.
class change_filter final : public filetree::node_reader, public filetree::node_sink {
public:
    change_filter(descriptor overlay, upper_stamps earlier, layer_writer& layer)
        : overlay_(std::move(overlay)), unseen_(std::move(earlier)), layer_(layer) {}

    bool add(node entry) override {
        if (entry.path.empty()) {
            return true;
        }
        if (!S_ISDIR(entry.mode)) {
            return add_folders_above(entry.path) && layer_.add(std::move(entry));
        }
        // Only the attributes show whether a folder is opaque, so it is compared here and not in `wants`.
        const auto marks = layer_.strip_overlay_attributes(entry);
        const bool is_moved = !marks.redirect.empty();
        current_->type = marks.is_opaque ? entry_stamp::kind::opaque_folder : entry_stamp::kind::folder;
        current_->moved_from = marks.redirect;
        memory_.keep(entry);
        const auto path = entry.path;
        const auto earlier = unseen_.extract(path);
        unwritten_folders_[path] = std::move(entry);
        const bool is_replaced =
            earlier ? earlier.mapped().type != current_->type || earlier.mapped().moved_from != marks.redirect
                    : marks.is_opaque || is_moved;
        if (is_replaced) {
            // The slash is the character before '0'.
            unseen_.erase(unseen_.lower_bound(path + '/'), unseen_.lower_bound(path + '0'));
            return add_folders_above(path + '/') && layer_.make_opaque(path) && (!is_moved || copy_moved_folder(path));
        }
        current_->moved_weight = earlier ? earlier.mapped().moved_weight : 0;
        weight_ += current_->moved_weight;
        const bool is_same = earlier && earlier.mapped() == *current_ && current_->changed_ns >= 0;
        return is_same || add_folders_above(path + '/');
    }

    bool write(std::uint64_t offset, std::string_view bytes) override { return layer_.write(offset, bytes); }

    bool copy_from(const descriptor& file, std::uint64_t size) override {
        current_->changed_ns = will_show_changes(file, changed_ns_, size) ? changed_ns_ : -1;
        return layer_.copy_from(file, size);
    }

    /// Writes a whiteout for each entry that is gone, and returns the new state.
    upper_state finish() {
        for (const auto& [path, stamp] : unseen_) {
            const auto parent = seen_.find(std::string{parent_of(path)});
            const bool is_in_folder =
                parent == seen_.end() ? parent_of(path).empty() : parent->second.type != entry_stamp::kind::other;
            if (is_in_folder && !(add_folders_above(path) && layer_.add({path, S_IFCHR}))) {
                require_success(filetree::node_failure{path});
            }
        }
        return {std::move(seen_), weight_};
    }

private:
    bool wants(const filetree::tree_walker& walker, const struct stat& status) override {
        memory_.keep({walker.path()});
        current_ = &seen_[walker.path()];
        weight_ += weight_of_entry + (512 * static_cast<std::uint64_t>(status.st_blocks));
        changed_ns_ = static_cast<std::int64_t>(filetree::to_nanoseconds(status.st_ctim));
        // All whiteouts are names of one inode, whose time moves with each new one.
        if (!S_ISCHR(status.st_mode)) {
            *current_ = {.inode = status.st_ino, .changed_ns = changed_ns_};
        }
        const auto earlier = S_ISDIR(status.st_mode) ? upper_stamps::node_type{} : unseen_.extract(walker.path());
        if (earlier && earlier.mapped() == *current_) {
            return false;
        }
        current_->changed_ns = current_->changed_ns < began_ns_ ? current_->changed_ns : -1;
        return true;
    }

    /// The lower layers have the folder's content under another name, so it is taken from the overlay itself.
    bool copy_moved_folder(const std::string& path) {
        const auto folder = open_beneath(overlay_, path, O_RDONLY | O_DIRECTORY);
        if (!folder) {
            return false;
        }
        const auto before = layer_.weight();
        relocating_sink sink{path, layer_};
        require_success(node_reader{}.read(folder, sink));
        current_->moved_weight = layer_.weight() - before;
        weight_ += current_->moved_weight;
        return true;
    }

    bool add_folders_above(const std::string& path) {
        for (auto slash = path.find('/'); slash != std::string::npos; slash = path.find('/', slash + 1)) {
            if (auto folder = unwritten_folders_.extract(path.substr(0, slash));
                folder && !layer_.add(std::move(folder.mapped()))) {
                return false;
            }
        }
        return true;
    }

    descriptor overlay_;
    upper_stamps unseen_;
    upper_stamps seen_;
    layer_writer& layer_;
    memory_budget memory_;
    std::uint64_t weight_ = 0;
    std::map<std::string, node> unwritten_folders_;
    entry_stamp* current_ = nullptr; ///< That of the entry which is being read.
    std::int64_t changed_ns_ = 0;    ///< Its real change time.
    std::int64_t began_ns_ = coarse_now_ns();
};

} // namespace

upper_state copy_changes(const layer_store::work_folder& container, upper_stamps earlier, layer_writer& layer) {
    change_filter changes{open_file(container / "root", O_PATH | O_DIRECTORY), std::move(earlier), layer};
    require_success(changes.read(open_file(container / "upper", O_RDONLY | O_DIRECTORY), changes));
    return changes.finish();
}

} // namespace cofferdam::oci_helper
