#include "guest/sandbox/shell_fifos.hpp"

#include <fcntl.h>
#include <sys/stat.h>

namespace cofferdam::guest {
namespace {

/// Whether a shell can reach the files in `folder`, even if it has another user than the guest.
bool anyone_may_search(const descriptor& folder) {
    struct stat status{};
    return ::fstat(folder.get(), &status) == 0 && (status.st_mode & 0111U) == 0111U;
}

} // namespace

std::vector<fifo_folder> open_fifo_folders() {
    std::vector<fifo_folder> folders;
    for (const char* path : {"/dev/shm", "/tmp", "/var/tmp"}) {
        if (descriptor folder{::open(path, O_PATH | O_DIRECTORY | O_CLOEXEC)}) {
            folders.push_back({path, std::move(folder)});
        }
    }
    return folders;
}

bool shell_fifos::make(const std::vector<fifo_folder>& folders, const std::string& stem, bool with_input,
                       job::resources& io) {
    remove();
    stem_ = stem;
    int first_error = 0;
    for (const auto& folder : folders) {
        folder_ = &folder;
        const bool reachable = anyone_may_search(folder.folder);
        if (reachable && make_one("out", io.out) && make_one("err", io.err) && (!with_input || make_one("in", io.in))) {
            return true;
        }
        if (first_error == 0) {
            first_error = reachable ? errno : EACCES;
        }
        remove();
    }
    errno = first_error != 0 ? first_error : ENOENT;
    return false;
}

bool shell_fifos::make_one(const char* stream, pipe_ends& ends) {
    const auto& name = names_.emplace_back(stem_ + stream);
    if (::mkfifoat(folder_->folder.get(), name.c_str(), 0600) != 0) {
        return false;
    }
    ends.read = open(name, O_RDONLY);
    ends.write = open(name, O_WRONLY);
    return ends.read && ends.write;
}

descriptor shell_fifos::open(const std::string& name, int mode) const {
    // O_NOFOLLOW is needed because a running command may replace the FIFO before it is opened.
    return descriptor{::openat(folder_->folder.get(), name.c_str(), mode | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC)};
}

void shell_fifos::remove() {
    for (const auto& name : std::exchange(names_, {})) {
        ::unlinkat(folder_->folder.get(), name.c_str(), 0);
    }
}

void shell_fifos::unblock_input_readers() const {
    if (!names_.empty() && names_.back().ends_with("in")) {
        const auto brief_writer = open(names_.back(), O_WRONLY);
    }
}

} // namespace cofferdam::guest
