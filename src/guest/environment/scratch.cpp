#include "guest/environment/scratch.hpp"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/xattr.h>

namespace cofferdam::guest {

scratch_mount::scratch_mount(std::string path)
    : path_(std::move(path)), root_(open_for_reading(path_)), original_(take_snapshot(SIZE_MAX)) {}

std::optional<scratch_mount::snapshot> scratch_mount::take_snapshot(std::size_t enough_entries) const {
    struct stat status{};
    struct statfs space{};
    auto entries = list_folder(root_, enough_entries);
    if (!entries || ::fstat(root_.get(), &status) != 0 || ::fstatfs(root_.get(), &space) != 0) {
        return std::nullopt;
    }
    snapshot current{.entries = std::move(*entries),
                     .mode = status.st_mode,
                     .group = status.st_gid,
                     // Access control lists are extended attributes too.
                     .attribute_bytes = ::flistxattr(root_.get(), nullptr, 0),
                     .free_blocks = space.f_bfree,
                     .free_inodes = space.f_ffree};
    // Older kernels have no flags on tmpfs, so a command cannot have changed any.
    ::ioctl(root_.get(), FS_IOC_GETFLAGS, &current.flags);
    return current;
}

void scratch_mount::wipe() const {
    if (original_) {
        ::fchmod(root_.get(), original_->mode & ALLPERMS);
        empty_folder(root_, original_->entries);
    }
}

void scratch_mount::reset_times() const {
    ::futimens(root_.get(), nullptr);
}

bool scratch_mount::is_unchanged() const {
    return original_ && take_snapshot(original_->entries.size() + 1) == original_;
}

} // namespace cofferdam::guest
