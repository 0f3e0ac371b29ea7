#include "posix/file_system_user.hpp"

#include "base/scope_exit.hpp"

#include <algorithm>
#include <mutex>
#include <stdexcept>
#include <vector>

#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace cofferdam {
namespace {

/// Any change of user turns the core dumps of the whole process off. The first thread to change its user notes the
/// setting, and the last one to change back restores it.
class dumpable_flag_guard {
public:
    dumpable_flag_guard() {
        const std::lock_guard lock{mutex};
        if (threads++ == 0) {
            was_dumpable = ::prctl(PR_GET_DUMPABLE) == 1;
        }
    }
    dumpable_flag_guard(const dumpable_flag_guard&) = delete;
    dumpable_flag_guard& operator=(const dumpable_flag_guard&) = delete;

    ~dumpable_flag_guard() {
        const std::lock_guard lock{mutex};
        if (--threads == 0 && was_dumpable) {
            ::prctl(PR_SET_DUMPABLE, 1);
        }
    }

private:
    static inline std::mutex mutex;
    static inline int threads = 0;
    static inline bool was_dumpable = false;
};

} // namespace

void as_file_system_user(std::uint32_t uid, std::uint32_t gid, const std::function<void()>& work) {
    if (::geteuid() != 0) {
        work();
        return;
    }
    std::vector<gid_t> groups(static_cast<std::size_t>(std::max(::getgroups(0, nullptr), 0)));
    groups.resize(static_cast<std::size_t>(std::max(::getgroups(static_cast<int>(groups.size()), groups.data()), 0)));

    const dumpable_flag_guard dumpable;
    // The C library's setgroups would change the groups of every thread.
    ::syscall(SYS_setgroups, 0, nullptr);
    ::setfsgid(gid);
    ::setfsuid(uid);
    const scope_exit restore{[&] {
        ::setfsuid(0);
        ::setfsgid(::getegid());
        ::syscall(SYS_setgroups, groups.size(), groups.data());
    }};
    if (static_cast<std::uint32_t>(::setfsuid(uid)) != uid) {
        throw std::runtime_error{"cannot take the rights of the commands' user"};
    }
    work();
}

} // namespace cofferdam
