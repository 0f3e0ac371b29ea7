#include "posix/staged_file.hpp"

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <tuple>

#include <fcntl.h>
#include <sys/stat.h>

namespace cofferdam {
namespace {

std::string random_staging_name() {
    std::uint64_t number = 0;
    // Without entropy, names may clash, which causes an error and overwrites nothing.
    std::ignore = ::getentropy(&number, sizeof number);
    return ".cofferdam-" + std::to_string(number);
}

} // namespace

staged_file::staged_file(const descriptor& folder, mode_t mode)
    : folder_(folder), file_(::openat(folder.get(), ".", O_TMPFILE | O_RDWR | O_CLOEXEC, mode)) {
    // Without O_TMPFILE the file needs a name, and is left behind if this process is killed.
    if (!file_ && errno == EOPNOTSUPP) {
        temporary_name_ = random_staging_name();
        file_ =
            descriptor{::openat(folder.get(), temporary_name_.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, mode)};
    }
}

staged_file::~staged_file() {
    if (file_ && !temporary_name_.empty()) {
        const int saved_errno = errno;
        ::unlinkat(folder_.get(), temporary_name_.c_str(), 0);
        errno = saved_errno;
    }
}

bool staged_file::commit(const std::string& name) {
    const auto link_as = [&](const std::string& target) {
        // This is several times quicker than a path in /proc. Before Linux 6.10, it takes a capability.
        if (::linkat(file_.get(), "", folder_.get(), target.c_str(), AT_EMPTY_PATH) == 0) {
            return true;
        }
        const auto proc_path = "/proc/self/fd/" + std::to_string(file_.get());
        return ::linkat(AT_FDCWD, proc_path.c_str(), folder_.get(), target.c_str(), AT_SYMLINK_FOLLOW) == 0;
    };
    if (temporary_name_.empty()) {
        if (const bool linked = link_as(name); linked || errno != EEXIST) {
            return linked;
        }
        temporary_name_ = random_staging_name();
        if (!link_as(temporary_name_)) {
            return false;
        }
    }
    if (::renameat(folder_.get(), temporary_name_.c_str(), folder_.get(), name.c_str()) != 0) {
        return false;
    }
    temporary_name_.clear();
    return true;
}

descriptor make_folders(const std::string& path) {
    const auto open = [&] { return descriptor{::open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)}; };
    if (auto folder = open(); folder || errno != ENOENT) {
        return folder;
    }
    for (std::size_t end = 0; end != std::string::npos;) {
        end = path.find('/', end + 1);
        if (::mkdir(path.substr(0, end).c_str(), 0777) != 0 && errno != EEXIST) {
            return {};
        }
    }
    return open();
}

} // namespace cofferdam
