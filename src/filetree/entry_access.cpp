#include "filetree/entry_access.hpp"

#include <string>

namespace cofferdam::filetree {

std::optional<struct stat> entry_status(int folder, const char* name) {
    struct stat status{};
    return ::fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0 ? std::optional{status} : std::nullopt;
}

bool may_read_entry(int folder, const char* name, const struct stat& status) {
    return S_ISLNK(status.st_mode) || ::faccessat(folder, name, R_OK, AT_EACCESS) == 0;
}

bool add_owner_permissions(const descriptor& entry, mode_t permissions) {
    struct stat status{};
    if (::fstat(entry.get(), &status) != 0 || S_ISLNK(status.st_mode) ||
        (status.st_mode & permissions) == permissions) {
        return false;
    }
    // fchmod rejects an O_PATH descriptor.
    const auto path = "/proc/self/fd/" + std::to_string(entry.get());
    // The set-id bits go, because the guest would wait for itself to allow them; see guest/workspace/set_id_guard.hpp.
    return ::chmod(path.c_str(), (status.st_mode & 01777U) | permissions) == 0;
}

bool add_owner_permissions(int folder, const char* name, mode_t permissions) {
    return add_owner_permissions(descriptor{::openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC)}, permissions);
}

descriptor open_entry(int folder, const char* name, int flags, mode_t permissions) {
    const auto try_open = [&] { return descriptor{::openat(folder, name, flags | O_NOFOLLOW | O_CLOEXEC)}; };
    if (auto entry = try_open(); entry || errno != EACCES || permissions == 0) {
        return entry;
    }
    add_owner_permissions(folder, name, permissions);
    return try_open();
}

descriptor open_subfolder(int folder, const char* name, mode_t permissions, int access) {
    auto subfolder = open_entry(folder, name, access | O_DIRECTORY, permissions);
    if (subfolder && permissions != 0) {
        add_owner_permissions(subfolder, permissions);
    }
    return subfolder;
}

} // namespace cofferdam::filetree
