#include "filetree/node_reader.hpp"

#include <climits>

#include <linux/limits.h>
#include <sys/xattr.h>

namespace cofferdam::filetree {
namespace {

constexpr mode_t may_enter = S_IRUSR | S_IXUSR;

node node_of(std::string path, const struct stat& status) {
    return {.path = std::move(path),
            .mode = status.st_mode,
            .uid = status.st_uid,
            .gid = status.st_gid,
            .size = S_ISREG(status.st_mode) ? static_cast<std::uint64_t>(status.st_size) : 0,
            .modified_seconds = static_cast<std::uint64_t>(status.st_mtim.tv_sec),
            .modified_nanoseconds = static_cast<std::uint32_t>(status.st_mtim.tv_nsec)};
}

/// Returns the attributes in the form of `node::attributes`. A security module gives a copy its own label.
std::vector<std::string> attributes_of(const descriptor& file) {
    std::vector<std::string> attributes;
    if (::flistxattr(file.get(), nullptr, 0) <= 0) {
        return attributes;
    }
    std::string names(XATTR_LIST_MAX, '\0');
    std::string value(XATTR_SIZE_MAX, '\0');
    const auto names_size = ::flistxattr(file.get(), names.data(), names.size());
    for (ssize_t next = 0; next < names_size;) {
        const std::string name = names.data() + next;
        next += std::ssize(name) + 1;
        const auto size = ::fgetxattr(file.get(), name.c_str(), value.data(), value.size());
        if (size >= 0 && (!name.starts_with("security.") || name == "security.capability")) {
            attributes.insert(attributes.end(), {name, value.substr(0, static_cast<std::size_t>(size))});
        }
    }
    return attributes;
}

descriptor open_even_if_closed(const tree_walker& walker, mode_t mode) {
    const auto* name = walker.name().c_str();
    // A process may have put a FIFO in the entry's place.
    constexpr int flags = O_RDONLY | O_NONBLOCK | O_NOCTTY;
    if (auto file = open_entry(walker.folder(), name, flags); file || errno != EACCES) {
        return file;
    }
    auto file = open_entry(walker.folder(), name, flags, S_IRUSR);
    if (file) {
        ::fchmod(file.get(), mode & ALLPERMS);
    }
    return file;
}

} // namespace

std::optional<node_failure> node_reader::read(const descriptor& root, node_sink& sink) {
    first_names_.clear();
    struct stat status{};
    if (::fstat(root.get(), &status) != 0 || !sink.add(node_of("", status))) {
        return node_failure{};
    }
    const bool is_root = ::geteuid() == 0;
    tree_walker walker{root.get(), {.folder_permissions = is_root ? 0 : may_enter, .bound_descriptors = true}};
    std::optional<node_failure> failure;
    // After a failure the walk goes on without reading, to close the folders that it has opened.
    while (const auto event = walker.next()) {
        if (event == walk_event::folder_left) {
            if (const auto closed = closed_folders_.extract(walker.path()); closed && !is_root) {
                ::fchmodat(walker.folder(), walker.name().c_str(), closed.mapped(), AT_SYMLINK_NOFOLLOW);
            }
        } else if (failure) {
            walker.skip_remaining_entries();
        } else if (event == walk_event::entry && !read_entry(walker, sink)) {
            const int error = errno;
            failure = node_failure{walker.path(), error};
        } else if (event != walk_event::entry && event != walk_event::folder_entered && walker.error() != ENOENT) {
            failure = node_failure{walker.path(), walker.error()};
        }
    }
    return failure;
}

bool node_reader::read_entry(tree_walker& walker, node_sink& sink) {
    const auto status = walker.status();
    if (!status) {
        return errno == ENOENT;
    }
    const auto mode = status->st_mode;
    if (S_ISSOCK(mode) || S_ISBLK(mode) || (S_ISCHR(mode) && status->st_rdev != 0) || !wants(walker, *status)) {
        return true;
    }
    if (walker.path().size() >= PATH_MAX) {
        errno = ENAMETOOLONG;
        return false;
    }
    auto entry = node_of(walker.path(), *status);
    const std::pair identity{status->st_dev, status->st_ino};
    if (const auto first = first_names_.find(identity); first != first_names_.end() && status->st_nlink > 1) {
        entry.is_hard_link = true;
        entry.target = first->second;
        return sink.add(std::move(entry));
    }
    if (!S_ISREG(mode) && !S_ISDIR(mode)) {
        entry.target = link_target(walker.folder(), walker.name());
        return (S_ISLNK(mode) && entry.target.empty()) || sink.add(std::move(entry));
    }
    const auto file = open_even_if_closed(walker, mode);
    if (!file) {
        return errno == ENOENT || errno == ELOOP;
    }
    entry.attributes = attributes_of(file);
    if (S_ISDIR(mode)) {
        if ((mode & may_enter) != may_enter) {
            closed_folders_[entry.path] = mode & ALLPERMS;
        }
        walker.enter_later();
    } else if (status->st_nlink > 1) {
        first_names_[identity] = entry.path;
    }
    const auto size = entry.size;
    return sink.add(std::move(entry)) && (size == 0 || sink.copy_from(file, size));
}

} // namespace cofferdam::filetree
