#include "protocol/marks.hpp"

#include "protocol/tree.hpp"

#include <ctime>

#include <fcntl.h>
#include <sys/stat.h>

namespace cofferdam::protocol {
namespace {

std::uint64_t nanoseconds(const timespec& time) {
    return (static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000) + static_cast<std::uint64_t>(time.tv_nsec);
}

struct marker {
    void visit(const descriptor& folder, const std::string& above, std::size_t depth) {
        for (const auto& entry : list_folder(folder).value_or(std::vector<folder_entry>{})) {
            const auto path = above + entry.name;
            struct stat status{};
            if (!found.fault.empty() || !look(folder, entry.name.c_str(), status)) {
                continue;
            }
            if (found.marks.size() >= most || depth > deepest_tree) {
                found.fault = depth > deepest_tree ? "it is over 128 folders deep"
                                                   : "it has over " + std::to_string(most) + " entries";
                return;
            }
            latest = std::max(latest, (found.marks[path] = mark::of(status)).changed_ns);
            if (S_ISDIR(status.st_mode)) {
                visit(descriptor{::openat(folder.get(), entry.name.c_str(),
                                          O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)},
                      path + '/', depth + 1);
            }
        }
    }

    bool look(const descriptor& folder, const char* name, struct stat& status) const {
        const auto stat_it = [&] { return ::fstatat(folder.get(), name, &status, AT_SYMLINK_NOFOLLOW) == 0; };
        if (!stat_it()) {
            return false;
        }
        const mode_t needed = S_ISDIR(status.st_mode) ? S_IRUSR | S_IXUSR : S_IRUSR;
        return !unlock || (status.st_mode & needed) == needed ||
               ::fchmodat(folder.get(), name, (status.st_mode & 0777U) | needed, 0) != 0 || stat_it();
    }

    std::uint64_t most;
    bool unlock;
    marking found = {};
    std::uint64_t latest = 0;
};

} // namespace

mark mark::of(const struct stat& status) {
    if (S_ISDIR(status.st_mode)) {
        return {.mode = status.st_mode};
    }
    return {status.st_mode, static_cast<std::uint64_t>(status.st_size), status.st_ino, nanoseconds(status.st_mtim),
            nanoseconds(status.st_ctim)};
}

marking take_marks(const descriptor& root, std::uint64_t most_entries, bool unlock) {
    marker walk{most_entries, unlock};
    walk.visit(root, "", 1);
    // Bounded, since a file server's clock may be ahead.
    timespec now{};
    for (int left = 12;
         left > 0 && ::clock_gettime(CLOCK_REALTIME_COARSE, &now) == 0 && nanoseconds(now) <= walk.latest; --left) {
        ::usleep(1000);
    }
    return std::move(walk.found);
}

std::string encode_marks(mark_map marks) {
    std::string bytes;
    for (auto& [path, one] : marks) {
        put(bytes, path);
        put_all(bytes, one.fields());
    }
    return bytes;
}

std::optional<mark_map> decode_marks(std::string_view bytes) {
    mark_map marks;
    while (!bytes.empty()) {
        std::string path;
        mark one;
        if (!take(bytes, path) || !take_all(bytes, one.fields())) {
            return std::nullopt;
        }
        marks.emplace_hint(marks.end(), std::move(path), one);
    }
    return marks;
}

} // namespace cofferdam::protocol
