#include "guest/users.hpp"

#include "guest/posix.hpp"

#include <algorithm>
#include <cerrno>

#include <fcntl.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace cofferdam::guest {
namespace {

bool read_account_file(const char* path, std::size_t max_bytes, std::string& text) {
    struct stat status{};
    if (::lstat(path, &status) != 0) {
        return errno == ENOENT;
    }
    const descriptor file{::open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)};
    if (!file || ::fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode) ||
        std::cmp_greater(status.st_size, max_bytes)) {
        return false;
    }
    // A link to one of the guest's own files in /proc, whose size is 0, gives no text.
    text.resize(static_cast<std::size_t>(status.st_size));
    return ::pread(file.get(), text.data(), text.size(), 0) == status.st_size;
}

} // namespace

std::optional<account_files> read_account_files(std::size_t max_bytes) {
    account_files files;
    const bool complete = read_account_file("/etc/passwd", max_bytes, files.passwd) &&
                          read_account_file("/etc/group", max_bytes, files.group);
    return complete ? std::optional{std::move(files)} : std::nullopt;
}

user_ids command_ids(const protocol::setup& setup) {
    if (setup.separate_user) {
        return setup.command_user;
    }
    user_ids ids{::getuid(), ::getgid()};
    ids.groups.resize(static_cast<std::size_t>(std::max(::getgroups(0, nullptr), 0)));
    if (::getgroups(static_cast<int>(ids.groups.size()), ids.groups.data()) < 0) {
        ids.groups.clear();
    }
    std::erase(ids.groups, ids.gid);
    std::ranges::sort(ids.groups);
    return ids;
}

bool become_user(const user_ids& ids) {
    // The C library's wrappers assume that the caller does not share its memory with another process. A change of user
    // also resets the dumpable flag of that memory, which is the guest's.
    return ::syscall(SYS_setgroups, ids.groups.size(), ids.groups.data()) == 0 &&
           ::syscall(SYS_setresgid, ids.gid, ids.gid, ids.gid) == 0 &&
           ::syscall(SYS_setresuid, ids.uid, ids.uid, ids.uid) == 0 && ::prctl(PR_SET_DUMPABLE, 0) == 0;
}

void with_access_to(pid_t pid, const std::function<void()>& work) {
    struct stat owner{};
    const bool switches = ::setfsuid(UINT32_MAX) == 0 &&
                          ::stat(("/proc/" + std::to_string(pid)).c_str(), &owner) == 0 &&
                          (owner.st_uid != 0 || owner.st_gid != ::getegid());
    if (switches) {
        ::setfsgid(owner.st_gid);
        ::setfsuid(owner.st_uid);
        // A change of user resets this flag to the system's default.
        ::prctl(PR_SET_DUMPABLE, 0);
    }
    work();
    if (switches) {
        ::setfsuid(0);
        ::setfsgid(::getegid());
        ::prctl(PR_SET_DUMPABLE, 0);
    }
}

bool with_real_user(const user_ids& ids, const std::function<bool()>& work) {
    const auto set_real_ids = [](uid_t uid, gid_t gid) {
        constexpr auto unchanged = UINT32_MAX;
        return ::setresgid(gid, unchanged, unchanged) == 0 && ::setresuid(uid, unchanged, unchanged) == 0;
    };
    const bool succeeded = set_real_ids(ids.uid, ids.gid) && work();
    return set_real_ids(::geteuid(), ::getegid()) && succeeded;
}

} // namespace cofferdam::guest
