#include "oci_helper/namespaces.hpp"

#include "layer_store/layout.hpp"
#include "oci_helper/subprocess.hpp"
#include "posix/files.hpp"

#include <algorithm>
#include <sstream>
#include <system_error>

#include <sched.h>
#include <sys/mount.h>

namespace cofferdam::oci_helper {
namespace {

[[noreturn]] void throw_no_user_namespace() {
    throw std::runtime_error{
        "this account may not use a user namespace (" + std::generic_category().message(errno) +
        "). An administrator can allow that with 'sysctl user.max_user_namespaces=100000', on Debian with 'sysctl "
        "kernel.unprivileged_userns_clone=1', and on Ubuntu with 'sysctl "
        "kernel.apparmor_restrict_unprivileged_userns=0'"};
}

void enter_user_namespace() {
    if (::unshare(CLONE_NEWUSER) != 0) {
        throw_no_user_namespace();
    }
}

void map_own_ids() {
    const auto map_of = [](unsigned id) { return "0 " + std::to_string(id) + " 1"; };
    const std::array settings{std::pair<const char*, std::string>{"/proc/self/setgroups", "deny"},
                              std::pair{"/proc/self/uid_map", map_of(::geteuid())},
                              std::pair{"/proc/self/gid_map", map_of(::getegid())}};
    enter_user_namespace();
    for (const auto& [path, text] : settings) {
        if (const descriptor file{::open(path, O_WRONLY | O_CLOEXEC)}; !write_all(file.get(), text)) {
            throw_no_user_namespace();
        }
    }
}

void map_subordinate_ids(std::string ids) {
    std::ranges::replace(ids, ':', ' ');
    std::istringstream numbers{ids};
    auto ready = make_pipe();
    // The mappers must stay outside the namespace, so they are forked before it exists.
    const auto wait_for_namespace = [&] {
        ready.write.close();
        if (char byte = 0; ::read(ready.read.get(), &byte, 1) != 1) {
            ::_exit(1);
        }
    };
    std::vector<pid_t> mappers;
    for (const auto& [program, own] : {std::pair{"newuidmap", ::geteuid()}, {"newgidmap", ::getegid()}}) {
        std::string first;
        std::string count;
        numbers >> first >> count;
        mappers.push_back(
            start_program({program, std::to_string(::getpid()), "0", std::to_string(own), "1", "1", first, count},
                          wait_for_namespace));
    }
    enter_user_namespace();
    write_all(ready.write.get(), "ug");
    if (std::ranges::count_if(mappers, succeeds) != 2) {
        throw std::runtime_error{
            "newuidmap or newgidmap has refused the account's ranges in /etc/subuid and /etc/subgid"};
    }
}

} // namespace

privileges become_root(const std::string& ids) {
    if (ids == "own") {
        map_own_ids();
    } else if (ids != "root") {
        map_subordinate_ids(ids);
    }
    // Only the machine's own root may use trusted attributes, and that has every id.
    const auto map = layer_store::read_if_present("/proc/self/uid_map");
    const bool is_real_root = !map || map->ends_with(" 4294967295\n");
    return {.has_one_id = ids == "own", .overlay_prefix = is_real_root ? "trusted.overlay." : "user.overlay."};
}

void enter_mount_namespace() {
    if (::unshare(CLONE_NEWNS) != 0 || ::mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) != 0) {
        throw std::system_error{errno, std::generic_category(),
                                "cannot make a mount namespace, for which root needs CAP_SYS_ADMIN, as in a "
                                "privileged container"};
    }
    // crun refuses cgroup v1 and v2 side by side. A user namespace cannot remove a mount, but can cover it.
    constexpr const char* second_version = "/sys/fs/cgroup/unified";
    if (::umount2(second_version, MNT_DETACH) != 0 && errno != ENOENT) {
        ::mount("tmpfs", second_version, "tmpfs", MS_RDONLY, nullptr);
    }
}

} // namespace cofferdam::oci_helper
