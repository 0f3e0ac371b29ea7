#include "guest/environment/hardening.hpp"

#include "guest/environment/mounts.hpp"

#include <array>

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace cofferdam::guest {

bool has_only_capabilities(std::uint64_t granted) {
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
    return ::syscall(SYS_capget, &header, sets.data()) == 0 &&
           (((std::uint64_t{sets[1].permitted} << 32U) | sets[0].permitted) & ~granted) == 0;
}

std::string find_missing_hardening(const protocol::setup& setup, std::string_view mountinfo) {
    std::string problems;
    const auto add = [&](std::string_view problem) { problems.append(problems.empty() ? "" : "; ").append(problem); };
    if (setup.expect_non_root && (::getuid() == 0 || ::geteuid() == 0)) {
        add("the container runs as root");
    }
    if (setup.expect_no_capabilities && !has_only_capabilities(setup.granted_capabilities)) {
        add("the container has capabilities that were not asked for");
    }
    if (setup.expect_no_new_privileges && ::prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1) {
        add("the container runs without no-new-privileges");
    }
    if (setup.expect_read_only_root && !is_read_only_mount(mountinfo, "/")) {
        add("the container's root file system is writable");
    }
    return problems;
}

} // namespace cofferdam::guest
