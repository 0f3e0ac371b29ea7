#include "filetree/node_writer.hpp"

#include "filetree/tree_deleter.hpp"
#include "posix/paths.hpp"

#include <climits>

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/xattr.h>

namespace cofferdam::filetree {
namespace {

/// Returns whether each name of `path` leads down. If not, it sets errno.
bool stays_below_root(const std::string& path) {
    const auto enclosed = '/' + path + '/';
    const auto has = [&](std::string_view part) { return enclosed.find(part) != std::string::npos; };
    errno = path.size() < PATH_MAX ? EXDEV : ENAMETOOLONG;
    return path.size() < PATH_MAX && !has("//") && !has("/./") && !has("/../") && !has({"\0", 1});
}

std::array<timespec, 2> times_of(const node& entry) {
    const timespec time{static_cast<time_t>(entry.modified_seconds), entry.modified_nanoseconds % 1'000'000'000};
    return {time, time};
}

} // namespace

descriptor node_writer::open_folder(std::string_view path, bool creates) const {
    auto folder = open_subfolder(root_.get(), ".");
    while (folder && !path.empty()) {
        const std::string name{path.substr(0, path.find('/'))};
        path.remove_prefix(std::min(path.size(), name.size() + 1));
        auto next = open_subfolder(folder.get(), name.c_str());
        if (!next && errno == ENOENT && creates && ::mkdirat(folder.get(), name.c_str(), 0755) == 0) {
            next = open_subfolder(folder.get(), name.c_str());
        }
        folder = std::move(next);
    }
    return folder;
}

int node_writer::open_parent(const std::string& path) {
    if (!stays_below_root(path)) {
        return -1;
    }
    if (!parent_ || parent_path_ != parent_of(path)) {
        parent_path_ = parent_of(path);
        parent_ = open_folder(parent_path_, true);
    }
    return parent_.get();
}

bool node_writer::add(node entry) {
    if (!finish_file()) {
        return false;
    }
    const bool is_folder = S_ISDIR(entry.mode) && !entry.is_hard_link;
    if (entry.path.empty()) {
        folders_[""] = std::move(entry);
        errno = ENOTDIR;
        return is_folder;
    }
    const int parent = open_parent(entry.path);
    if (parent < 0) {
        return false;
    }
    const auto name = name_in_parent(entry.path);
    if (!create(parent, name, entry)) {
        const auto existing = errno == EEXIST ? entry_status(parent, name.c_str()) : std::nullopt;
        const bool merges = existing && is_folder && S_ISDIR(existing->st_mode);
        if (!merges && !(existing && remove(parent, entry.path) && create(parent, name, entry))) {
            return false;
        }
    }
    if (is_folder) {
        auto& slot = folders_[entry.path];
        slot = std::move(entry);
    } else if (entry.has_content()) {
        file_node_ = std::move(entry);
    } else if (!entry.is_hard_link) {
        // Changing the owner clears no bit that matters to a link, a FIFO or a whiteout.
        return tolerates(::fchownat(parent, name.c_str(), entry.uid, entry.gid, AT_SYMLINK_NOFOLLOW)) &&
               (!S_ISFIFO(entry.mode) || ::fchmodat(parent, name.c_str(), entry.mode & ACCESSPERMS, 0) == 0) &&
               ::utimensat(parent, name.c_str(), times_of(entry).data(), AT_SYMLINK_NOFOLLOW) == 0;
    }
    return true;
}

bool node_writer::create(int parent, const std::string& name, const node& entry) {
    if (entry.is_hard_link) {
        const auto folder = stays_below_root(entry.target) ? open_folder(parent_of(entry.target), false) : descriptor{};
        return folder && ::linkat(folder.get(), name_in_parent(entry.target).c_str(), parent, name.c_str(), 0) == 0;
    }
    switch (entry.mode & S_IFMT) {
    case S_IFREG:
        file_ = descriptor{::openat(parent, name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)};
        return static_cast<bool>(file_);
    case S_IFDIR:
        return ::mkdirat(parent, name.c_str(), 0700) == 0;
    case S_IFLNK:
        return ::symlinkat(entry.target.c_str(), parent, name.c_str()) == 0;
    case S_IFIFO:
    case S_IFCHR:
        return ::mknodat(parent, name.c_str(), entry.mode & S_IFMT, 0) == 0;
    default:
        errno = EINVAL;
        return false;
    }
}

bool node_writer::remove(int parent, const std::string& path) {
    // The slash is the character before '0'.
    folders_.erase(folders_.upper_bound(path + '0'), folders_.upper_bound(path + '/'));
    folders_.erase(path);
    const auto failure = remove_tree(parent, name_in_parent(path));
    errno = failure ? failure->error : 0;
    return !failure;
}

bool node_writer::write(std::uint64_t offset, std::string_view bytes) {
    if (!file_ || offset > file_node_.size || bytes.size() > file_node_.size - offset) {
        errno = EINVAL;
        return false;
    }
    return ::lseek(file_.get(), static_cast<off_t>(offset), SEEK_SET) >= 0 && write_all(file_.get(), bytes);
}

bool node_writer::copy_from(const descriptor& file, std::uint64_t size) {
    return ::ioctl(file_.get(), FICLONE, file.get()) == 0 || node_sink::copy_from(file, size);
}

bool node_writer::tolerates(int result) const {
    return result == 0 || (policy_ == if_denied::ignore && (errno == EPERM || errno == EINVAL || errno == EACCES));
}

bool node_writer::apply(const descriptor& file, const node& entry) const {
    // A change of owner clears the set-id bits and the capabilities, so it comes first.
    bool applied = tolerates(::fchown(file.get(), entry.uid, entry.gid));
    for (std::size_t i = 0; applied && i + 1 < entry.attributes.size(); i += 2) {
        const auto& value = entry.attributes[i + 1];
        applied = tolerates(::fsetxattr(file.get(), entry.attributes[i].c_str(), value.data(), value.size(), 0)) ||
                  errno == EOPNOTSUPP;
    }
    return applied && tolerates(::fchmod(file.get(), entry.mode & ALLPERMS)) &&
           tolerates(::futimens(file.get(), times_of(entry).data()));
}

bool node_writer::finish_file() {
    const auto file = std::move(file_);
    const auto size = static_cast<off_t>(file_node_.size);
    return !file || ((::lseek(file.get(), 0, SEEK_END) == size || ::ftruncate(file.get(), size) == 0) &&
                     apply(file, file_node_));
}

std::optional<node_failure> node_writer::finish() {
    if (!finish_file()) {
        return node_failure{std::move(file_node_.path)};
    }
    for (auto& [path, entry] : folders_) {
        if (const auto folder = open_folder(path, false); !folder || !apply(folder, entry)) {
            return node_failure{std::move(entry.path)};
        }
    }
    return std::nullopt;
}

} // namespace cofferdam::filetree
