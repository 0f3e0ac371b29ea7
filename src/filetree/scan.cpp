#include "filetree/scan.hpp"

#include "filetree/tree_stream.hpp"

#include <ctime>

#include <fcntl.h>
#include <sys/stat.h>

namespace cofferdam::filetree {
namespace {

using namespace protocol;

std::uint64_t nanoseconds(const timespec& time) {
    return (static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000) + static_cast<std::uint64_t>(time.tv_nsec);
}

class scanner {
public:
    scanner(std::uint64_t max_entries, bool make_readable, const scan_reporter& report)
        : entries_left_(max_entries), make_readable_(make_readable), report_(report) {}

    /// Reports a folder's own entries before it enters any of them, so that one huge folder does not hide its siblings.
    void visit(const descriptor& folder, const std::string& path, std::size_t depth) {
        const auto prefix = path.empty() ? path : path + '/';
        std::vector<std::string> subfolders;
        for (folder_reader reader{folder}; const auto entry = reader.next();) {
            if (entries_left_ == 0 || depth > max_depth) {
                report_(path, {}, depth > max_depth ? scan_limit::depth : scan_limit::entries);
                break;
            }
            if (struct stat status{}; look(folder, entry->name.c_str(), status)) {
                const auto found = change_stamp::of(status);
                report_(prefix + entry->name, found, scan_limit::none);
                latest_change = std::max(latest_change, found.changed_ns);
                --entries_left_;
                if (S_ISDIR(status.st_mode)) {
                    subfolders.push_back(entry->name);
                }
            }
        }
        for (const auto& name : subfolders) {
            visit(descriptor{::openat(folder.get(), name.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)},
                  prefix + name, depth + 1);
        }
    }

    std::uint64_t latest_change = 0;

private:
    bool look(const descriptor& folder, const char* name, struct stat& status) const {
        const auto stat_it = [&] { return ::fstatat(folder.get(), name, &status, AT_SYMLINK_NOFOLLOW) == 0; };
        if (!stat_it()) {
            return false;
        }
        const mode_t needed = S_ISDIR(status.st_mode) ? S_IRUSR | S_IXUSR : S_IRUSR;
        return !make_readable_ || (status.st_mode & needed) == needed ||
               ::fchmodat(folder.get(), name, (status.st_mode & 0777U) | needed, 0) != 0 || stat_it();
    }

    std::uint64_t entries_left_;
    bool make_readable_;
    const scan_reporter& report_;
};

} // namespace

change_stamp change_stamp::of(const struct stat& status) {
    if (S_ISDIR(status.st_mode)) {
        return {.mode = status.st_mode};
    }
    return {status.st_mode, static_cast<std::uint64_t>(status.st_size), status.st_ino, nanoseconds(status.st_mtim),
            nanoseconds(status.st_ctim)};
}

void tree_scan::add(const std::string& path, const change_stamp& found, scan_limit limit) {
    if (limit == scan_limit::none) {
        stamps.insert_or_assign(path, found);
    } else {
        incomplete.insert_or_assign(path, limit);
    }
}

void scan_tree(const descriptor& root, std::uint64_t max_entries, bool make_readable, const scan_reporter& report) {
    scanner walk{max_entries, make_readable, report};
    walk.visit(root, "", 1);
    // Bounded, since a file server's clock may be ahead.
    timespec now{};
    for (int left = 12;
         left > 0 && ::clock_gettime(CLOCK_REALTIME_COARSE, &now) == 0 && nanoseconds(now) <= walk.latest_change;
         --left) {
        ::usleep(1000);
    }
}

void append_scan_record(std::string& bytes, const std::string& path, change_stamp found, scan_limit limit) {
    put(bytes, path);
    put_all(bytes, found.fields());
    put(bytes, limit);
}

std::optional<tree_scan> decode_scan(std::string_view bytes) {
    tree_scan scan;
    while (!bytes.empty()) {
        std::string path;
        change_stamp found;
        std::uint8_t limit = 0;
        if (!take(bytes, path) || !take_all(bytes, found.fields()) || !take(bytes, limit) ||
            scan_limit{limit} > scan_limit::entries) {
            return std::nullopt;
        }
        scan.add(path, found, scan_limit{limit});
    }
    return scan;
}

} // namespace cofferdam::filetree
