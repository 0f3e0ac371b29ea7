#include "guest/environment/scratch.hpp"

#include <ctime>

#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/xattr.h>

namespace cofferdam::guest {
namespace {

/// A time that is centuries away wraps around. Setting one still shows, in the change time.
std::int64_t nanoseconds_of(const timespec& time) {
    return static_cast<std::int64_t>((static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000) +
                                     static_cast<std::uint64_t>(time.tv_nsec));
}

} // namespace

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

bool scratch_mount::is_full() const {
    struct statfs space{};
    return ::fstatfs(root_.get(), &space) == 0 && space.f_blocks != 0 && space.f_bavail == 0;
}

void scratch_mount::wipe() const {
    if (original_) {
        ::fchmod(root_.get(), original_->mode & ALLPERMS);
        empty_folder(root_, original_->entries);
    }
}

std::optional<scratch_mount::folder_times> scratch_mount::read_times() const {
    struct stat status{};
    if (::fstat(root_.get(), &status) != 0) {
        return std::nullopt;
    }
    return folder_times{nanoseconds_of(status.st_atim), nanoseconds_of(status.st_mtim), nanoseconds_of(status.st_ctim)};
}

bool scratch_mount::is_unchanged() {
    times_differ_ = !times_ || read_times() != times_;
    // On tmpfs every new entry takes an inode, and every other change to the folder sets its change time. The times of
    // /dev/mqueue have only whole seconds.
    if (struct statfs space{}; original_ && !times_differ_ && times_show_changes_ &&
                               ::fstatfs(root_.get(), &space) == 0 && space.f_type == TMPFS_MAGIC &&
                               space.f_files != 0) {
        return space.f_bfree == original_->free_blocks && space.f_ffree == original_->free_inodes;
    }
    return original_ && take_snapshot(original_->entries.size() + 1) == original_;
}

void scratch_mount::reset_times() {
    if (times_differ_) {
        ::futimens(root_.get(), nullptr);
    } else if (times_show_changes_) {
        return;
    }
    times_ = read_times();
    timespec now{};
    times_show_changes_ = !times_differ_ && times_ && ::clock_gettime(CLOCK_REALTIME_COARSE, &now) == 0 &&
                          times_->back() < nanoseconds_of(now);
}

} // namespace cofferdam::guest
