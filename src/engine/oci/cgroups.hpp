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
        systemd, ///< The runtime asks the account's systemd. Only that may move a process out of a login session.
    };

    driver manager = driver::none;
    int version = 0;
    std::set<std::string> controllers = {}; ///< These include "swap", if the memory controller can limit that.
    std::string parent = {};                ///< For `files`, the path below each hierarchy's root.
    std::vector<std::string> hierarchies = {};

    /// Returns the `cgroupsPath` of a container's configuration.
    [[nodiscard]] std::string path_for(const std::string& name) const;
    /// Returns the folders that the runtime makes for a container.
    [[nodiscard]] std::vector<std::string> folders_for(const std::string& name) const;
};

/// Looks at the cgroups that are mounted at `mount`. `own_cgroups` is the content of /proc/self/cgroup. Blocks.
cgroup_plan plan_cgroups(const std::string& mount, const std::string& own_cgroups);

} // namespace cofferdam::oci
