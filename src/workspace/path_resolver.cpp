#include "workspace/path_resolver.hpp"

#include "base/text.hpp"
#include "filetree/entry_access.hpp"
#include "posix/files.hpp"

namespace cofferdam::workspace {
namespace {

/// Throws if `name` could lead out of its folder. Even the paths in a store are not trusted.
void check_path_component(std::string_view name, std::string_view path) {
    if (name.empty() || name == "." || name == ".." || name.find('\0') != std::string_view::npos) {
        throw std::runtime_error{quote(path) + " is not a plain relative path"};
    }
}

} // namespace

const char* leaf_of(const std::string& path) {
    return path.c_str() + (path.rfind('/') + 1);
}

entry_changed::entry_changed(const std::string& path) : runtime_error(quote(path) + " changed while it was read") {}

void throw_unreadable(std::string_view action, const std::string& path) {
    // A socket gives ENXIO to `open`, and what is no link gives EINVAL to `readlink`.
    if (errno == ENOENT || errno == ENOTDIR || errno == ELOOP || errno == ENXIO || errno == EINVAL) {
        throw entry_changed{path};
    }
    throw_errno(action, path);
}

path_resolver::path_resolver(descriptor root, bool may_change_modes) : may_change_modes_(may_change_modes) {
    if (may_change_modes_) {
        filetree::add_owner_permissions(root, S_IRWXU);
    }
    auto readable_root = filetree::open_subfolder(root.get(), ".");
    if (!readable_root) {
        throw_errno("open", ".");
    }
    open_folders_.push_back({{}, std::move(readable_root)});
}

bool path_resolver::make_writable_if_denied(const descriptor& folder) const {
    return may_change_modes_ && errno == EACCES && filetree::add_owner_permissions(folder, S_IRWXU);
}

const descriptor* path_resolver::folder(std::string_view path) {
    std::size_t depth = 1;
    for (std::size_t offset = 0; offset < path.size() + (path.empty() ? 0 : 1); ++depth) {
        const auto name = path.substr(offset, path.find('/', offset) - offset);
        offset += name.size() + 1;
        if (depth < open_folders_.size() && open_folders_[depth].name == name) {
            continue;
        }
        check_path_component(name, path);
        open_folders_.resize(depth);
        level next{std::string{name}, {}};
        next.folder =
            filetree::open_subfolder(open_folders_.back().folder.get(), next.name.c_str(), folder_permissions());
        if (!next.folder) {
            if (errno == ENOENT || errno == ENOTDIR || errno == ELOOP) {
                return nullptr;
            }
            throw_errno("open", path.substr(0, offset - 1));
        }
        open_folders_.push_back(std::move(next));
    }
    return &open_folders_[depth - 1].folder;
}

const descriptor* path_resolver::parent(const std::string& path) {
    // An absolute path is rejected for having an empty name.
    const auto leaf_offset = path.starts_with('/') ? path.size() : path.rfind('/') + 1;
    check_path_component(std::string_view{path}.substr(leaf_offset), path);
    return folder(parent_of(path));
}

std::optional<struct stat> path_resolver::status(const std::string& path) {
    const auto* parent_folder = parent(path);
    if (parent_folder == nullptr) {
        return std::nullopt;
    }
    const auto result = filetree::entry_status(parent_folder->get(), leaf_of(path));
    if (!result && errno != ENOENT) {
        throw_errno("look at", path);
    }
    return result;
}

descriptor path_resolver::open_file(const std::string& path) {
    descriptor file;
    if (const auto* parent_folder = parent(path)) {
        // The file may have become a FIFO, which must not block the open.
        file = filetree::open_entry(parent_folder->get(), leaf_of(path), O_RDONLY | O_NONBLOCK | O_NOCTTY,
                                    may_change_modes_ ? S_IRUSR : 0);
    }
    struct stat file_status{};
    if (!file || ::fstat(file.get(), &file_status) != 0) {
        throw_unreadable("open", path);
    }
    if (!S_ISREG(file_status.st_mode)) {
        throw entry_changed{path};
    }
    return file;
}

} // namespace cofferdam::workspace
