#include "layer_store/layout.hpp"

#include "filetree/folder.hpp"
#include "posix/files.hpp"

#include <cstdio>

#include <sys/file.h>
#include <sys/stat.h>

namespace cofferdam::layer_store {
namespace {

descriptor open_if_present(const std::string& path, int flags) {
    descriptor file{::open(path.c_str(), flags | O_CLOEXEC)};
    if (!file && errno != ENOENT) {
        throw_errno("open", path);
    }
    return file;
}

void take_file_lock(const descriptor& file, int operation, const std::string& path) {
    while (::flock(file.get(), operation) != 0) {
        if (errno != EINTR) {
            throw_errno("lock", path);
        }
    }
}

/// Returns whether the open file still has this path.
bool is_at_path(const descriptor& file, const std::string& path) {
    struct stat open{};
    struct stat named{};
    return ::fstat(file.get(), &open) == 0 && ::stat(path.c_str(), &named) == 0 && open.st_ino == named.st_ino;
}

std::string hold_path(const work_folder& holder, const std::string& id) {
    return holder / (id + ".ref");
}

} // namespace

std::vector<std::string> names_in(const std::string& folder) {
    const auto open = open_if_present(folder, O_RDONLY | O_DIRECTORY);
    auto entries = open ? list_folder(open) : std::vector<folder_entry>{};
    if (!entries && errno != ENOENT) {
        throw_errno("list", folder);
    }
    std::vector<std::string> names;
    for (auto& entry : entries.value_or(std::vector<folder_entry>{})) {
        names.push_back(std::move(entry.name));
    }
    return names;
}

std::optional<std::string> read_if_present(const std::string& path) {
    const auto file = open_if_present(path, O_RDONLY);
    return file ? std::optional{read_rest(file, path)} : std::nullopt;
}

void write_new_file(const std::string& path, std::string_view content, mode_t mode) {
    const auto file = open_file(path, O_WRONLY | O_CREAT | O_EXCL);
    write_whole(file, content, path);
    // The mode must not depend on the host's umask.
    ::fchmod(file.get(), mode);
}

void make_folder(const std::string& path, mode_t mode) {
    if (::mkdir(path.c_str(), mode) == 0 ? ::chmod(path.c_str(), mode) != 0 : errno != EEXIST) {
        throw_errno("make the folder", path);
    }
}

void move_entry(const std::string& from, const std::string& to) {
    if (::rename(from.c_str(), to.c_str()) != 0) {
        throw_errno("move", from);
    }
}

bool work_folder::exists() const {
    return is_at_path(lock_, path_);
}

void work_folder::flush() const {
    if (::syncfs(lock_.get()) != 0) {
        throw_errno("save", path_);
    }
}

descriptor store::lock(int operation) const {
    auto folder = open_file(path_, O_RDONLY | O_DIRECTORY);
    take_file_lock(folder, operation, path_);
    return folder;
}

descriptor store::lock_for_reading() const {
    return lock(LOCK_SH);
}

descriptor store::lock_for_writing() const {
    return lock(LOCK_EX);
}

work_folder store::use_work_folder(const std::string& name) const {
    const auto all = open_file(*this / "work", O_RDONLY | O_DIRECTORY);
    take_file_lock(all, LOCK_SH, path_);
    auto path = *this / ("work/" + name);
    make_private_folder(path);
    auto folder = open_file(path, O_RDONLY | O_DIRECTORY);
    take_file_lock(folder, LOCK_SH, path);
    return {name, std::move(path), std::move(folder)};
}

bool store::is_abandoned(const std::string& name) const {
    const auto path = *this / ("work/" + name);
    const auto is_unlocked = [&] {
        const auto folder = open_if_present(path, O_RDONLY | O_DIRECTORY);
        return folder && ::flock(folder.get(), LOCK_EX | LOCK_NB) == 0;
    };
    if (!is_unlocked()) {
        return false;
    }
    // Its maker may have been about to lock it.
    const auto all = open_file(*this / "work", O_RDONLY | O_DIRECTORY);
    take_file_lock(all, LOCK_EX, path_);
    return is_unlocked();
}

bool store::try_hold(const work_folder& holder, const std::string& id) const {
    const auto ref = path_ + "/layers/" + id + "/ref";
    if (::link(ref.c_str(), hold_path(holder, id).c_str()) == 0 || errno == EEXIST) {
        return true;
    }
    if (errno != ENOENT) {
        throw_errno("link", ref);
    }
    return false;
}

void store::hold(const work_folder& holder, const std::vector<std::string>& ids) const {
    for (const auto& id : ids) {
        if (!try_hold(holder, id)) {
            throw_errno("find the layer", layer_root(id));
        }
    }
}

void store::add_layer(const work_folder& holder, const std::string& id) const {
    const auto locked = lock_for_writing();
    if (try_hold(holder, id)) {
        return;
    }
    // The hold comes first, so that no layer is ever without one.
    if (const auto ref = holder / (id + "/ref"); ::link(ref.c_str(), hold_path(holder, id).c_str()) != 0) {
        throw_errno("link", ref);
    }
    move_entry(holder / id, path_ + "/layers/" + id);
}

void store::drop(const work_folder& holder, const std::vector<std::string>& ids) const {
    const auto locked = lock_for_writing();
    for (const auto& id : ids) {
        const auto held = hold_path(holder, id);
        const auto layer = path_ + "/layers/" + id;
        struct stat own{};
        struct stat published{};
        if (::stat(held.c_str(), &own) == 0 && own.st_nlink == 2 && ::stat((layer + "/ref").c_str(), &published) == 0 &&
            own.st_ino == published.st_ino) {
            move_entry(layer, holder / (id + ".unused"));
        }
        ::unlink(held.c_str());
    }
}

} // namespace cofferdam::layer_store
