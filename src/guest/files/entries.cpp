// The operations on folder entries of any type.

#include "filetree/folder.hpp"
#include "guest/files/operations.hpp"
#include "protocol/codec.hpp"

#include <fcntl.h>

namespace cofferdam::guest::files {
namespace {

/// Encodes the entry at `path` under the name `name`. Returns an empty string, with errno set, if `lstat` fails.
std::string encode_entry_at(int folder, const std::string& path, const std::string& name) {
    struct stat status{};
    if (::fstatat(folder, path.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) {
        return {};
    }
    return encode_entry(name, status, S_ISLNK(status.st_mode) ? link_target(folder, path) : "");
}

} // namespace

std::string encode_entry(const std::string& name, const struct stat& status, std::string target) {
    const auto modified_us = (status.st_mtim.tv_sec * 1'000'000) + (status.st_mtim.tv_nsec / 1000);
    protocol::file_entry entry{name, status.st_mode, static_cast<std::uint64_t>(status.st_size),
                               static_cast<std::uint64_t>(modified_us), std::move(target)};
    std::string bytes;
    protocol::put_all(bytes, entry.fields());
    return bytes;
}

int stat_entry(const file_request& req) {
    const auto encoded = encode_entry_at(AT_FDCWD, req.path, base_name(req.path));
    return !encoded.empty() && write_all(STDOUT_FILENO, encoded) ? 0 : report_error(req);
}

int list_entries(const file_request& req) {
    const descriptor folder{::open(req.path.c_str(), O_RDONLY | O_DIRECTORY)};
    auto entries = folder ? list_folder(folder) : std::nullopt;
    if (!entries) {
        return report_error(req);
    }
    std::ranges::sort(*entries, {}, &folder_entry::name);
    std::string listing;
    for (const auto& entry : *entries) {
        const auto encoded = encode_entry_at(folder.get(), entry.name, entry.name);
        if (encoded.empty() && errno != ENOENT) {
            return report_error(req);
        }
        listing += encoded;
    }
    return write_all(STDOUT_FILENO, listing) ? 0 : report_error(req);
}

int remove_entry(const file_request& req) {
    // Trailing slashes are dropped, because they would make the kernel follow a link to a folder.
    const auto target = req.path.substr(0, req.path.find_last_not_of('/') + 1);
    if (const auto name = base_name(target); name.empty() || name == "." || name == "..") {
        return report_error(req, EINVAL, "it must be removed by its own name");
    }
    if (::unlink(target.c_str()) == 0) {
        return 0;
    }
    if (errno != EISDIR) {
        return report_error(req);
    }
    if (::rmdir(target.c_str()) == 0) {
        return 0;
    }
    if (errno != ENOTEMPTY || !req.recursive) {
        return report_error(req);
    }
    ::chmod(target.c_str(), S_IRWXU);
    const descriptor folder{::open(target.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW)};
    return folder && empty_folder(folder, {}) && ::rmdir(target.c_str()) == 0 ? 0 : report_error(req);
}

} // namespace cofferdam::guest::files
