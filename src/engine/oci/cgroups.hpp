#pragma once

#include <set>
#include <string>
#include <vector>

namespace cofferdam::oci {

/// Where this account can give a container a cgroup, and which controllers that has.
struct cgroup_plan {
    enum class driver {
        none,
        files,   ///< The runtime makes the cgroup by itself.
        helper,  ///< The helper does, which is quicker on version 1. Only crun can leave that to another.
        systemd, ///< The runtime asks the account's systemd. Only that may move a process out of a login session.
    };

    driver manager = driver::none;
    int version = 0;
    std::set<std::string> controllers = {};    ///< These include "swap", if the memory controller can limit that.
    std::string parent = {};                   ///< For `files`, the path below each hierarchy's root.
    std::vector<std::string> hierarchies = {}; ///< The mounts in which a container gets a folder.

    [[nodiscard]] bool is_up_to_runtime() const { return manager == driver::files || manager == driver::systemd; }
    /// Returns the `cgroupsPath` of a container's configuration.
    [[nodiscard]] std::string path_for(const std::string& name) const;
    /// Returns a container's folder in each of `hierarchies`.
    [[nodiscard]] std::vector<std::string> folders_for(const std::string& name) const;
};

/// Looks at the cgroups that are mounted at `mount`. `own_cgroups` is the content of /proc/self/cgroup. Blocks.
cgroup_plan plan_cgroups(const std::string& mount, const std::string& own_cgroups, bool is_crun);

} // namespace cofferdam::oci
