#include "filetree/scan.hpp"

#include "filetree/entry_access.hpp"
#include "filetree/tree_walker.hpp"
#include "posix/file_system_type.hpp"
#include "protocol/codec.hpp"

#include <algorithm>
#include <set>

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

namespace cofferdam::filetree {

namespace {

/// Whether the kernel gives a file whose times have been read a new change time at once, as Linux does from 6.13 on.
bool has_multigrain_times() {
    const descriptor file{::memfd_create("times", MFD_CLOEXEC)};
    std::set<std::uint64_t> times;
    timespec before{};
    timespec after{};
    ::clock_gettime(CLOCK_REALTIME_COARSE, &before);
    for (struct stat status{}; times.size() < 3;) {
        if (::fchmod(file.get(), 0600) != 0 || ::fstat(file.get(), &status) != 0 ||
            !times.insert(to_nanoseconds(status.st_ctim)).second) {
            return false;
        }
    }
    ::clock_gettime(CLOCK_REALTIME_COARSE, &after);
    return to_nanoseconds(before) == to_nanoseconds(after);
}

/// Whether the folder's file system uses such times, if the kernel has them.
bool can_have_multigrain_times(const descriptor& folder) {
    const auto type = file_system_type(folder);
    if (type == EXT4_SUPER_MAGIC) {
        // ext2 and ext3 have the same number, but neither such times nor extents.
        int flags = 0;
        return ::ioctl(folder.get(), FS_IOC_GETFLAGS, &flags) == 0 && (flags & FS_EXTENT_FL) != 0;
    }
    return type == TMPFS_MAGIC || type == XFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC;
}

bool clock_has_passed(std::uint64_t time_ns) {
    timespec now{};
    return ::clock_gettime(CLOCK_REALTIME_COARSE, &now) == 0 && to_nanoseconds(now) > time_ns;
}

} // namespace

bool wait_for_clock_to_pass(std::uint64_t time_ns) {
    for (int tries = 0; tries < 12; ++tries) {
        if (clock_has_passed(time_ns)) {
            return true;
        }
        ::usleep(1000);
    }
    return false;
}

std::optional<struct stat> status_once_readable(const tree_walker& walker) {
    const auto status = walker.status();
    if (!status) {
        return std::nullopt;
    }
    const mode_t needed = S_ISDIR(status->st_mode) ? S_IRUSR | S_IXUSR : S_IRUSR;
    const bool changed =
        (status->st_mode & needed) != needed && add_owner_permissions(walker.folder(), walker.name().c_str(), needed);
    return changed ? walker.status() : status;
}

void tree_scan::add(const std::string& path, const change_stamp& stamp, scan_limit limit) {
    if (limit == scan_limit::none) {
        stamps.insert_or_assign(path, stamp);
    } else {
        incomplete.insert_or_assign(path, limit);
    }
}

void scan_tree(const descriptor& root, std::uint64_t max_entries, bool make_readable, const scan_reporter& report,
               bool with_folder_times) {
    std::uint64_t entries = 0;
    std::uint64_t latest_change_ns = 0;
    const auto root_status = entry_status(root.get(), ".");
    bool has_mounts = !root_status;
    for (tree_walker walker{root.get()}; const auto event = walker.next();) {
        if (event != walk_event::entry) {
            continue;
        }
        if (const bool too_deep = walker.depth() > max_depth; too_deep || entries == max_entries) {
            report(walker.folder_path(), {}, too_deep ? scan_limit::depth : scan_limit::entries);
            walker.skip_remaining_entries();
        } else if (const auto status = make_readable ? status_once_readable(walker) : walker.status()) {
            auto stamp = change_stamp::of(*status);
            if (with_folder_times) {
                stamp.modified_ns = to_nanoseconds(status->st_mtim);
            }
            report(walker.path(), stamp, scan_limit::none);
            latest_change_ns = std::max(latest_change_ns, stamp.changed_ns);
            has_mounts = has_mounts || status->st_dev != root_status->st_dev;
            ++entries;
            if (S_ISDIR(status->st_mode)) {
                walker.enter_later();
            }
        }
    }
    if (!clock_has_passed(latest_change_ns) &&
        (has_mounts || !can_have_multigrain_times(root) || !has_multigrain_times())) {
        wait_for_clock_to_pass(latest_change_ns);
    }
}

void append_scan_record(std::string& bytes, const std::string& path, change_stamp stamp, scan_limit limit) {
    protocol::put(bytes, path);
    protocol::put_all(bytes, stamp.fields());
    protocol::put(bytes, limit);
}

std::optional<tree_scan> decode_scan(std::string_view bytes) {
    tree_scan scan;
    while (!bytes.empty()) {
        std::string path;
        change_stamp stamp;
        std::uint8_t limit = 0;
        if (!protocol::take(bytes, path) || !protocol::take_all(bytes, stamp.fields()) ||
            !protocol::take(bytes, limit) || scan_limit{limit} > scan_limit::entries) {
            return std::nullopt;
        }
        scan.add(path, stamp, scan_limit{limit});
    }
    return scan;
}

} // namespace cofferdam::filetree
