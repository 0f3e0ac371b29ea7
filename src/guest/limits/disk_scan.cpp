#include "guest/limits/disk_scan.hpp"

#include "guest/environment/mounts.hpp"
#include "guest/sandbox/process_tracker.hpp"
#include "guest/users.hpp"
#include "posix/paths.hpp"

#include <algorithm>
#include <ranges>

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>

namespace cofferdam::guest {
namespace {

/// The scan gives folders these permissions for a while, or a command could hide files by closing one.
constexpr mode_t searchable = S_IRUSR | S_IXUSR;

std::uint64_t nanoseconds_since_1970(const struct statx_timestamp& time) {
    return (static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000) + time.tv_nsec;
}

std::uint64_t bytes_of_blocks(std::uint64_t blocks) {
    return std::max(blocks * 512, bytes_per_entry);
}

} // namespace

disk_folders::disk_folders(const protocol::setup& setup, std::string_view mountinfo) {
    std::ranges::move(guest::mount_points(mountinfo), std::inserter(mount_points, mount_points.end()));
    for (auto& path : writable_mounts(mountinfo)) {
        const bool in_workspace = setup.workspace_writable && within(path, setup.workspace);
        if (within(path, "/proc") || within(path, "/sys") || within(path, "/dev") ||
            (in_workspace && setup.workspace_is_read_only_copy)) {
            continue;
        }
        descriptor root{::open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)};
        struct stat status{};
        struct statfs space{};
        if (::fstat(root.get(), &status) != 0 || ::fstatfs(root.get(), &space) != 0) {
            continue;
        }
        const bool in_memory = space.f_type == TMPFS_MAGIC && !(in_workspace && setup.workspace_on_host);
        if (in_workspace || (!in_memory && std::ranges::count(setup.scratch, path) == 0)) {
            const auto size = space.f_blocks * static_cast<std::uint64_t>(space.f_bsize);
            folders.push_back(
                {std::move(path), std::move(root), status.st_dev, in_memory, size, space.f_type == FUSE_SUPER_MAGIC});
        }
    }
}

bool disk_folders::hold(const std::string& path) const {
    struct stat status{};
    struct statfs space{};
    // The files of an overlay need not have the device of its root.
    return ::stat(path.c_str(), &status) != 0 || ::statfs(path.c_str(), &space) != 0 ||
           (S_ISREG(status.st_mode) &&
            (space.f_type != TMPFS_MAGIC || std::ranges::count(folders, status.st_dev, &disk_folder::device) != 0));
}

disk_scan::~disk_scan() {
    for (const auto& [path, mode] : std::views::reverse(original_modes_)) {
        ::fchmodat(AT_FDCWD, path.c_str(), mode, AT_SYMLINK_NOFOLLOW);
    }
}

void disk_scan::note_mode(const std::string& path, std::uint32_t mode) {
    if ((mode & searchable) != searchable) {
        original_modes_.emplace_back(path, mode & 01777U);
    }
}

std::optional<disk_usage> disk_scan::advance(clock::time_point deadline) {
    for (; next_folder_ < watched_.folders.size(); ++next_folder_, walker_.reset()) {
        const auto& folder = watched_.folders[next_folder_];
        if (struct stat status{}; !walker_ && ::fstat(folder.root.get(), &status) == 0) {
            note_mode(folder.path, status.st_mode);
            filetree::add_owner_permissions(folder.root, searchable);
            root_ = filetree::open_subfolder(folder.root.get(), ".");
            walker_.emplace(root_.get(),
                            filetree::walk_options{.folder_permissions = searchable, .bound_descriptors = true});
        }
        while (const auto event = walker_ ? walker_->next() : std::nullopt) {
            if (event == filetree::walk_event::entry) {
                visit_entry(folder);
            }
            if (clock::now() >= deadline) {
                return std::nullopt;
            }
        }
    }
    for (const pid_t pid : other_processes()) {
        with_access_to(pid, [&] { add_deleted_files_of(pid); });
    }
    return usage_;
}

void disk_scan::visit_entry(const disk_folder& folder) {
    struct statx status{};
    const auto look = [&](int flags) {
        return ::statx(walker_->folder(), walker_->name().c_str(), AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | flags,
                       STATX_BASIC_STATS | STATX_BTIME, &status) == 0;
    };
    if (!look(AT_STATX_SYNC_AS_STAT)) {
        return;
    }
    if (S_ISDIR(status.stx_mode)) {
        const auto path = (folder.path == "/" ? "" : folder.path) + '/' + walker_->path();
        if (watched_.mount_points.contains(path)) {
            return;
        }
        note_mode(path, status.stx_mode);
        walker_->enter_later();
    } else if (status.stx_nlink > 1 && !counted_.emplace(status.stx_dev_minor, status.stx_ino).second) {
        return;
    }
    const bool changed = nanoseconds_since_1970(status.stx_ctime) >= start_ns_;
    // FUSE caches the count of blocks, which then lags behind a file that is being written.
    if (changed && folder.is_fuse && S_ISREG(status.stx_mode) && look(AT_STATX_FORCE_SYNC)) {
        const std::uint64_t size = status.stx_size;
        const auto not_on_disk = size - std::min<std::uint64_t>(size, status.stx_blocks * 512);
        usage_.pending = std::min(usage_.pending + not_on_disk, protocol::max_disk_overshoot / 2);
    }
    const auto bytes = bytes_of_blocks(status.stx_blocks);
    // Any change to a file of the image copies all of it to the root's top layer.
    if (folder.path == "/" ||
        ((status.stx_mask & STATX_BTIME) != 0 && nanoseconds_since_1970(status.stx_btime) >= start_ns_)) {
        usage_.added += changed ? bytes : 0;
        usage_.entries += changed ? 1 : 0;
    } else {
        usage_.old += bytes;
        usage_.old_changed += changed ? bytes : 0;
    }
}

void disk_scan::add_deleted_files_of(pid_t pid) {
    const auto folder = "/proc/" + std::to_string(pid) + "/fd/";
    for (const auto& entry : list_folder(open_for_reading(folder)).value_or(std::vector<folder_entry>{})) {
        const auto path = folder + entry.name;
        if (struct stat status{}; link_target(AT_FDCWD, path).ends_with(" (deleted)") &&
                                  ::stat(path.c_str(), &status) == 0 && watched_.hold(path) &&
                                  counted_.emplace(minor(status.st_dev), status.st_ino).second) {
            usage_.added += bytes_of_blocks(static_cast<std::uint64_t>(status.st_blocks));
            ++usage_.entries;
        }
    }
}

} // namespace cofferdam::guest
