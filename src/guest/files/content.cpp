// The operations on the content of one regular file.

#include "filetree/folder.hpp"
#include "guest/files/line_ends.hpp"
#include "guest/files/operations.hpp"
#include "guest/posix.hpp"
#include "posix/staged_file.hpp"
#include "protocol/codec.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/statfs.h>

namespace cofferdam::guest::files {
namespace {

/// Follows the symbolic links at the end of `path`. The result may name a file that does not exist.
std::string follow_links(std::string path) {
    for (int links_left = 40; links_left > 0; --links_left) {
        const auto target = link_target(AT_FDCWD, path);
        if (target.empty()) {
            break;
        }
        path.erase(target.starts_with('/') ? 0 : path.rfind('/') + 1).append(target);
    }
    return path;
}

int report_too_large(const file_request& req) {
    return report_error(req, EFBIG, "over the limit of " + std::to_string(req.limit) + " bytes");
}

int require_regular(const file_request& req, const struct stat& status) {
    if (S_ISDIR(status.st_mode)) {
        return report_error(req, EISDIR);
    }
    return S_ISREG(status.st_mode) ? 0 : report_error(req, EINVAL, "not a regular file");
}

int open_regular(const file_request& req, descriptor& file, struct stat& status) {
    file = descriptor{::open(req.path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY)};
    struct statfs file_system{};
    if (!file || ::fstat(file.get(), &status) != 0 || ::fstatfs(file.get(), &file_system) != 0) {
        return report_error(req);
    }
    // This process is a copy of the guest. As root it could read its own /proc/self/mem, with the guest's keys in it.
    if (file_system.f_type == PROC_SUPER_MAGIC && (status.st_mode & S_IROTH) == 0 && ::getuid() == 0) {
        return report_error(req, EACCES);
    }
    return require_regular(req, status);
}

/// Opens the file and locks it against other edits, including those from other containers. The previous holder of the
/// lock may have put a new file at the path, and then this starts over.
int open_and_lock(const file_request& req, descriptor& file, struct stat& status) {
    for (;;) {
        if (const int error = open_regular(req, file, status)) {
            return error;
        }
        if (struct stat current{}; ::flock(file.get(), LOCK_EX) != 0 ||
                                   (::stat(req.path.c_str(), &current) == 0 && current.st_ino == status.st_ino)) {
            return 0;
        }
    }
}

bool copy_owner_and_mode(int fd, const struct stat& previous) {
    // Only root can give a file to another user.
    return (::getuid() != 0 || ::fchown(fd, previous.st_uid, previous.st_gid) == 0) &&
           ::fchmod(fd, previous.st_mode & 0777U) == 0;
}

/// Changes the file itself to what `staged` holds. That cannot be atomic, so the room for it is set aside first.
bool overwrite_file(const file_request& req, int staged) {
    const descriptor content{::open(("/proc/self/fd/" + std::to_string(staged)).c_str(), O_RDONLY)};
    const descriptor file{::open(req.path.c_str(), O_WRONLY | O_NONBLOCK | O_NOCTTY)};
    struct stat status{};
    if (!content || !file || ::fstat(content.get(), &status) != 0) {
        return false;
    }
    const auto size = status.st_size;
    if (size > 0 && ::fallocate(file.get(), FALLOC_FL_KEEP_SIZE, 0, size) != 0 && errno != EOPNOTSUPP) {
        return false;
    }
    const auto copy = [&](std::string_view chunk) { return write_all(file.get(), chunk); };
    return for_each_chunk(content.get(), UINT64_MAX, copy) && ::ftruncate(file.get(), size) == 0 &&
           (!req.sets_mode || ::fchmod(file.get(), req.mode) == 0);
}

/// Whether a new file in its place would differ from the old one in more than its content.
bool must_stay_in_place(const struct stat& previous) {
    return previous.st_nlink > 1 || (::getuid() != 0 && previous.st_uid != ::getuid());
}

/// Replaces the file as an editor saves it: through a symbolic link, and keeping its mode and its hard links. Where it
/// cannot be replaced, as when it is a mount point, it is overwritten. `write_content` gets a new file's descriptor.
template <class WriteContent>
int replace_file(const file_request& req, WriteContent write_content) {
    struct stat previous{};
    const bool exists = ::stat(req.path.c_str(), &previous) == 0;
    if (const int error = exists ? require_regular(req, previous) : 0) {
        return error;
    }
    if (exists ? ::access(req.path.c_str(), W_OK) != 0 : errno == ELOOP) {
        return report_error(req);
    }
    const auto target = follow_links(req.path);
    if (target.ends_with('/')) {
        return report_error(req, EISDIR);
    }
    const auto name_start = target.rfind('/') + 1;
    const auto folder = make_folders(name_start == 0 ? "." : target.substr(0, name_start));
    if (!folder) {
        return report_error(req);
    }
    staged_file staged{folder, 0666};
    const int fd = staged.file().get();
    if (exists && (fd < 0 || must_stay_in_place(previous))) {
        // Content that is staged on disk takes no memory.
        const descriptor in_memory{fd < 0 ? ::memfd_create("content", 0) : -1};
        const int content = std::max(fd, in_memory.get());
        return write_content(content) && ::fchmod(content, 0600) == 0 && overwrite_file(req, content)
                   ? 0
                   : report_error(req);
    }
    const bool replaced = fd >= 0 && (!exists || copy_owner_and_mode(fd, previous)) && write_content(fd) &&
                          (staged.commit(target.substr(name_start)) || (errno == EBUSY && overwrite_file(req, fd)));
    return replaced ? 0 : report_error(req);
}

} // namespace

int read_file(const file_request& req) {
    descriptor file;
    struct stat status{};
    if (const int error = open_regular(req, file, status)) {
        return error;
    }
    const auto offset = std::min<std::uint64_t>(req.offset, INT64_MAX / 2);
    const auto size = static_cast<std::uint64_t>(status.st_size);
    if (std::min(req.length, size - std::min(size, offset)) > req.limit) {
        return report_too_large(req);
    }
    // The limit is checked again while reading, because a file may grow, and the files of /proc report no size.
    auto bytes_allowed = req.limit;
    auto header = encode_entry(base_name(req.path), status);
    const auto send = [&](std::string_view chunk) {
        errno = EFBIG;
        return chunk.size() <= std::exchange(bytes_allowed, bytes_allowed - chunk.size()) &&
               write_all(STDOUT_FILENO, std::exchange(header, {})) && write_all(STDOUT_FILENO, chunk);
    };
    // A seek fails only beyond the largest possible file.
    const bool past_end = ::lseek(file.get(), static_cast<off_t>(offset), SEEK_SET) < 0 && offset > 0;
    return (past_end || for_each_chunk(file.get(), req.length, send)) && send({}) ? 0 : report_error(req);
}

int read_small_files(const file_request& req) {
    constexpr std::size_t largest = 64UL << 10U;
    std::string paths;
    if (!read_into(paths, STDIN_FILENO)) {
        return report_error(req);
    }
    auto room = req.limit;
    std::string record;
    for (const auto path : split(paths, '\0')) {
        const file_request one{.path = std::string{path}};
        descriptor file;
        struct stat status{};
        if (open_regular(one, file, status) != 0 || status.st_size > static_cast<off_t>(largest)) {
            continue;
        }
        // A file whose size is not the one that it has reported is left to `read_file`.
        std::string content(static_cast<std::size_t>(status.st_size) + 1, '\0');
        if (::read(file.get(), content.data(), content.size()) != status.st_size) {
            continue;
        }
        content.pop_back();
        record.clear();
        protocol::put_all(record, std::tie(one.path, status.st_mode, content));
        if (record.size() > std::exchange(room, room - record.size())) {
            break;
        }
        if (!write_all(STDOUT_FILENO, record)) {
            return report_error(req);
        }
    }
    return 0;
}

int write_file(const file_request& req) {
    if (req.mode > 0777U) {
        return report_error(req, EINVAL, "the mode must be at most 0777");
    }
    return replace_file(req, [&](int fd) {
        auto bytes_left = req.length;
        const auto copy = [&](std::string_view chunk) {
            bytes_left -= chunk.size();
            return write_all(fd, chunk);
        };
        errno = EIO; // This is the error if the input ends early.
        return for_each_chunk(STDIN_FILENO, req.length, copy) && bytes_left == 0 &&
               (!req.sets_mode || ::fchmod(fd, req.mode) == 0);
    });
}

int write_bytes(const file_request& req, std::string_view content) {
    return replace_file(
        req, [&](int fd) { return write_all(fd, content) && (!req.sets_mode || ::fchmod(fd, req.mode) == 0); });
}

int edit_file(const file_request& req) {
    descriptor file;
    struct stat status{};
    if (const int error = open_and_lock(req, file, status)) {
        return error;
    }
    if (static_cast<std::uint64_t>(status.st_size) > req.limit) {
        return report_too_large(req);
    }
    std::string content;
    std::string old_text;
    std::string new_text;
    if (!read_into(content, file.get()) || !read_into(old_text, STDIN_FILENO, req.length) ||
        !read_into(new_text, STDIN_FILENO)) {
        return report_error(req);
    }
    adopt_line_ends(content, old_text, new_text);
    const auto first_match = old_text.empty() ? std::string::npos : content.find(old_text);
    if (first_match == std::string::npos) {
        return report_error(req, EINVAL,
                            "the text to replace is not in the file; it must match exactly, white space too");
    }
    if (!req.replace_all && content.find(old_text, first_match + 1) != std::string::npos) {
        return report_error(req, EINVAL,
                            "the text to replace is in the file more than once; give more of its surroundings");
    }
    std::size_t count = 0;
    const int error = replace_file(req, [&](int fd) {
        std::string_view rest = content;
        for (auto match = first_match; match != std::string::npos; match = rest.find(old_text), ++count) {
            if (!write_all(fd, rest.substr(0, match)) || !write_all(fd, new_text)) {
                return false;
            }
            rest.remove_prefix(match + old_text.size());
        }
        return write_all(fd, rest);
    });
    write_all(STDOUT_FILENO, std::to_string(count));
    return error;
}

} // namespace cofferdam::guest::files
