#include "engine/oci/cgroups.hpp"

#include "layer_store/layout.hpp"

#include <filesystem>
#include <fstream>
#include <iterator>

#include <unistd.h>

namespace cofferdam::oci {
namespace {

bool path_exists(const std::string& path) {
    return ::access(path.c_str(), F_OK) == 0;
}

bool may_write(const std::string& path) {
    return ::faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) == 0;
}

cgroup_plan plan_version_1(const std::string& mount, bool is_crun) {
    const std::set<std::string> needed{"cpu", "cpuacct", "devices", "freezer", "memory", "pids"};
    cgroup_plan plan{.version = 1};
    for (const auto& name : layer_store::names_in(mount)) {
        const auto folder = mount + '/' + name;
        if (!path_exists(folder + "/tasks") || (is_crun && !needed.contains(name))) {
            continue;
        }
        if (!may_write(folder)) {
            return {.version = 1};
        }
        plan.manager = is_crun ? cgroup_plan::driver::helper : cgroup_plan::driver::files;
        plan.controllers.insert(name);
        plan.hierarchies.push_back(folder);
    }
    if (path_exists(mount + "/memory/memory.memsw.limit_in_bytes")) {
        plan.controllers.insert("swap");
    }
    if (!path_exists(mount + "/cpu/cpu.cfs_quota_us")) {
        plan.controllers.erase("cpu");
    }
    return plan;
}

std::set<std::string> controllers_of(const std::string& folder) {
    std::ifstream list{folder + "/cgroup.controllers"};
    std::set<std::string> controllers{std::istream_iterator<std::string>{list}, {}};
    // If the kernel does not count swap, the guest says so.
    if (controllers.contains("memory")) {
        controllers.insert("swap");
    }
    return controllers;
}

cgroup_plan plan_version_2(const std::string& mount, const std::string& own_cgroups) {
    const auto line = own_cgroups.substr(std::min(own_cgroups.find("0::/"), own_cgroups.size()));
    const auto own = line.empty() ? "/" : line.substr(3, line.find('\n') - 3);
    // Moving a process takes the right to write to the cgroup that is above both its old and its new one.
    for (auto slash = own.find('/'); slash != std::string::npos; slash = own.find('/', slash + 1)) {
        if (const auto above = own.substr(0, slash); may_write(mount + above + "/cgroup.procs")) {
            return {cgroup_plan::driver::files, 2, controllers_of(mount + above), above + "/cofferdam", {mount}};
        }
    }
    const auto uid = std::to_string(::geteuid());
    const auto manager = mount + "/user.slice/user-" + uid + ".slice/user@" + uid + ".service";
    const char* runtime_folder = std::getenv("XDG_RUNTIME_DIR");
    if (runtime_folder != nullptr && path_exists(runtime_folder + std::string{"/bus"}) && may_write(manager)) {
        return {cgroup_plan::driver::systemd, 2, controllers_of(manager)};
    }
    return {.version = 2};
}

} // namespace

std::string cgroup_plan::path_for(const std::string& name) const {
    return manager == driver::systemd ? "user.slice:oci:" + name : parent + '/' + name;
}

std::vector<std::string> cgroup_plan::folders_for(const std::string& name) const {
    std::vector<std::string> folders;
    folders.reserve(hierarchies.size());
    for (const auto& hierarchy : hierarchies) {
        folders.push_back(hierarchy + path_for(name));
    }
    return folders;
}

cgroup_plan plan_cgroups(const std::string& mount, const std::string& own_cgroups, bool is_crun) {
    return path_exists(mount + "/cgroup.controllers") ? plan_version_2(mount, own_cgroups)
                                                      : plan_version_1(mount, is_crun);
}

} // namespace cofferdam::oci
