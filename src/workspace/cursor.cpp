#include "workspace/cursor.hpp"

#include "base/digest.hpp"
#include "base/text.hpp"
#include "filetree/folder.hpp"
#include "posix/files.hpp"

#include <array>
#include <thread>

#include <fcntl.h>

namespace cofferdam::workspace {
namespace {

std::uint64_t nanoseconds(const timespec& time) {
    return (static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000) + static_cast<std::uint64_t>(time.tv_nsec);
}

/// A store is not trusted with this either.
void check_name(std::string_view name, std::string_view path) {
    if (name.empty() || name == "." || name == ".." || name.find('\0') != std::string_view::npos) {
        throw std::runtime_error{quote(path) + " is not a plain relative path"};
    }
}

/// Adds the owner's permissions to an open file or folder, even one opened with O_PATH.
bool grant(const descriptor& target, mode_t wanted) {
    struct stat status{};
    return ::fstat(target.get(), &status) == 0 && (S_ISDIR(status.st_mode) || S_ISREG(status.st_mode)) &&
           (status.st_mode & wanted) != wanted &&
           ::chmod(("/proc/self/fd/" + std::to_string(target.get())).c_str(), (status.st_mode & 07777U) | wanted) == 0;
}

} // namespace

stamp stamp::of(const struct stat& status) {
    return {status.st_ino, static_cast<std::uint64_t>(status.st_size), nanoseconds(status.st_mtim),
            nanoseconds(status.st_ctim)};
}

std::optional<store::kind> kind_of(const struct stat& status) {
    switch (status.st_mode & S_IFMT) {
    case S_IFREG:
        return (status.st_mode & S_IXUSR) != 0 ? store::kind::executable : store::kind::file;
    case S_IFDIR:
        return store::kind::folder;
    case S_IFLNK:
        return store::kind::link;
    default:
        return std::nullopt;
    }
}

std::string_view parent_of(std::string_view path) {
    const auto slash = path.rfind('/');
    return path.substr(0, slash == std::string_view::npos ? 0 : slash);
}

const char* leaf_of(const std::string& path) {
    return path.c_str() + (path.rfind('/') + 1);
}

cursor::cursor(descriptor root, bool ours) : ours_(ours) {
    if (ours_) {
        grant(root, S_IRWXU);
    }
    open_.push_back({{}, descriptor{::openat(root.get(), ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC)}});
    if (!open_.front().folder) {
        throw_errno("open", ".");
    }
}

descriptor cursor::open_below(const descriptor& above, const char* name, int flags) const {
    const bool is_folder = (flags & O_DIRECTORY) != 0;
    flags |= O_RDONLY | O_NOFOLLOW | O_CLOEXEC;
    descriptor opened{::openat(above.get(), name, flags)};
    if (ours_ && (opened ? is_folder : errno == EACCES)) {
        // A folder can be readable and still not searchable.
        const descriptor handle{opened ? -1 : ::openat(above.get(), name, O_PATH | O_NOFOLLOW | O_CLOEXEC)};
        grant(opened ? opened : handle, is_folder ? S_IRUSR | S_IXUSR : S_IRUSR);
        return opened ? std::move(opened) : descriptor{::openat(above.get(), name, flags)};
    }
    return opened;
}

bool cursor::unlock(const descriptor& folder) const {
    return ours_ && errno == EACCES && grant(folder, S_IRWXU);
}

const descriptor* cursor::folder(std::string_view path) {
    std::size_t depth = 1;
    for (std::size_t at = 0; at < path.size() + (path.empty() ? 0 : 1); ++depth) {
        const auto name = path.substr(at, path.find('/', at) - at);
        at += name.size() + 1;
        if (depth < open_.size() && open_[depth].name == name) {
            continue;
        }
        check_name(name, path);
        open_.resize(depth);
        level next{std::string{name}, {}};
        next.folder = open_below(open_.back().folder, next.name.c_str(), O_DIRECTORY);
        if (!next.folder) {
            if (errno == ENOENT || errno == ENOTDIR || errno == ELOOP) {
                return nullptr;
            }
            throw_errno("open", path.substr(0, at - 1));
        }
        open_.push_back(std::move(next));
    }
    return &open_[depth - 1].folder;
}

const descriptor* cursor::parent(const std::string& path) {
    check_name(std::string_view{path}.substr(path.starts_with('/') ? path.size() : path.rfind('/') + 1), path);
    return folder(parent_of(path));
}

std::optional<struct stat> cursor::look(const std::string& path) {
    const auto* above = parent(path);
    struct stat status{};
    if (above != nullptr && ::fstatat(above->get(), leaf_of(path), &status, AT_SYMLINK_NOFOLLOW) == 0) {
        return status;
    }
    if (above != nullptr && errno != ENOENT) {
        throw_errno("look at", path);
    }
    return std::nullopt;
}

descriptor cursor::open_file(const std::string& path, struct stat& status) {
    const auto* above = parent(path);
    // It may have become a FIFO.
    auto file = above != nullptr ? open_below(*above, leaf_of(path), O_NONBLOCK | O_NOCTTY) : descriptor{};
    if (!file || ::fstat(file.get(), &status) != 0) {
        throw_errno("open", path);
    }
    if (!S_ISREG(status.st_mode)) {
        throw std::runtime_error{quote(path) + " changed while it was read"};
    }
    return file;
}

record cursor::examine(const std::string& path, const struct stat& status, std::uint64_t now) {
    record found{{kind_of(status).value(), 0, {}}, stamp::of(status)};
    std::array<char, 64UL << 10U> block;
    if (found.entry.type == store::kind::folder) {
        return found;
    }
    if (found.entry.type == store::kind::link) {
        const auto* above = parent(path);
        found.entry.content = above != nullptr ? link_target(above->get(), leaf_of(path)) : "";
        if (found.entry.content.empty()) {
            throw_errno("read the link", path);
        }
        found.entry.size = found.entry.content.size();
    } else {
        struct stat opened{};
        const auto file = open_file(path, opened);
        sha256 digest;
        // No further than the size that was counted against the limit.
        while (found.entry.size < found.seen.size) {
            const auto most = std::min<std::uint64_t>(block.size(), found.seen.size - found.entry.size);
            const auto part = read_part(file, std::span{block}.first(most), path);
            if (part.empty()) {
                break;
            }
            digest.add(part);
            found.entry.size += part.size();
        }
        found.entry.content = digest.finish();
    }
    if (found.seen.changed >= now) {
        found.seen = {};
    }
    return found;
}

std::uint64_t file_system_now(const descriptor& folder) {
    struct stat status{};
    // Without a time, no stamp vouches for anything.
    return ::futimens(folder.get(), nullptr) == 0 && ::fstat(folder.get(), &status) == 0 ? stamp::of(status).changed
                                                                                         : 0;
}

std::uint64_t file_system_time_after(const descriptor& folder, std::uint64_t time) {
    auto now = file_system_now(folder);
    // The kernel's clock ticks at least every 10 ms. The first retry is for those that tick when they are read.
    for (int tries = 0; now <= time && tries < 12; ++tries) {
        std::this_thread::sleep_for(std::chrono::milliseconds{std::min(tries, 1)});
        now = file_system_now(folder);
    }
    return now;
}

} // namespace cofferdam::workspace
