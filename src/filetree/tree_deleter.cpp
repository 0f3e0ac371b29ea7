#include "filetree/tree_deleter.hpp"

#include <algorithm>

namespace cofferdam::filetree {
namespace {

/// Some file systems skip entries when a folder changes while it is read, so a deletion may take several passes.
/// The limit ends a race with a process that keeps adding entries.
constexpr int max_deletion_passes = 64;

/// One walk over a tree that deletes what it visits.
class deletion_pass {
public:
    deletion_pass(int root, const deletion_filter& may_delete)
        : walker_(root, {.folder_permissions = S_IRWXU, .bound_descriptors = true}), may_delete_(may_delete) {}

    void delete_only(const std::string& name) {
        walker_.visit_only({{name}});
        delete_all_except({});
    }

    void delete_all_except(const std::vector<folder_entry>& keep) {
        while (const auto event = walker_.next()) {
            if (event == walk_event::entry) {
                if (walker_.depth() > 1 || std::ranges::count(keep, walker_.entry()) == 0) {
                    delete_entry();
                }
            } else if (event == walk_event::folder_left) {
                note_outcome(unlink_entry(AT_REMOVEDIR));
            } else if (event != walk_event::folder_entered) {
                note_outcome(walker_.error());
            }
        }
    }

    [[nodiscard]] const std::optional<deletion_failure>& failure() const { return failure_; }
    /// Whether another pass might find entries that this one has missed.
    [[nodiscard]] bool may_have_missed_entries() const {
        return deleted_any_ && (!failure_ || failure_->error == ENOTEMPTY);
    }

private:
    void delete_entry() {
        if (may_delete_) {
            const auto status = walker_.status();
            if (!status) {
                note_outcome(errno);
                return;
            }
            if (!may_delete_(walker_, *status)) {
                note_failure(0);
                return;
            }
        }
        int error = unlink_entry(0);
        if (error == EISDIR) {
            error = unlink_entry(AT_REMOVEDIR);
        }
        // A mount point answers EBUSY instead, and so is never entered.
        if (error == ENOTEMPTY) {
            walker_.enter_later();
        } else {
            note_outcome(error);
        }
    }

    /// Returns an errno, or 0.
    [[nodiscard]] int unlink_entry(int flags) const {
        return ::unlinkat(walker_.folder(), walker_.name().c_str(), flags) == 0 ? 0 : errno;
    }

    void note_outcome(int error) {
        if (error == 0) {
            deleted_any_ = true;
        } else if (error != ENOENT) {
            note_failure(error);
        }
    }

    void note_failure(int error) {
        if (!failure_) {
            failure_ = deletion_failure{walker_.path(), error};
        }
    }

    tree_walker walker_;
    const deletion_filter& may_delete_;
    std::optional<deletion_failure> failure_;
    bool deleted_any_ = false;
};

} // namespace

std::optional<deletion_failure> remove_tree(int folder, const std::string& name, const deletion_filter& may_delete) {
    for (int passes = 1;; ++passes) {
        deletion_pass pass{folder, may_delete};
        pass.delete_only(name);
        if (!pass.failure() || !pass.may_have_missed_entries() || passes == max_deletion_passes) {
            return pass.failure();
        }
    }
}

} // namespace cofferdam::filetree

bool cofferdam::empty_folder(const descriptor& root, const std::vector<folder_entry>& keep) {
    // The caller's descriptor may have been opened with O_PATH.
    const auto readable_root = filetree::open_subfolder(root.get(), ".");
    if (!readable_root) {
        return false;
    }
    const filetree::deletion_filter no_filter;
    for (int passes = 0; passes < filetree::max_deletion_passes; ++passes) {
        filetree::deletion_pass pass{readable_root.get(), no_filter};
        pass.delete_all_except(keep);
        if (!pass.may_have_missed_entries()) {
            errno = pass.failure() ? pass.failure()->error : 0;
            return !pass.failure();
        }
    }
    errno = ENOTEMPTY;
    return false;
}
