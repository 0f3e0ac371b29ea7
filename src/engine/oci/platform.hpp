#pragma once

// What this machine and this account offer to the oci engine.

#include "base/async.hpp"
#include "engine/oci/cgroups.hpp"

#include <cofferdam/engine_info.hpp>

namespace cofferdam::oci {

inline constexpr std::string_view subordinate_ids_remedy =
    "Install newuidmap, which Debian has in the package uidmap, and add a range that /etc/subuid gives to nobody else, "
    "as with 'sudo usermod --add-subuids 200000-265535 --add-subgids 200000-265535 $USER'";

struct platform {
    engine_info info;
    std::string runtime; ///< The program's path.
    bool is_crun = true;
    std::string ids = "root"; ///< Which ids a container can have, in the form that the helper takes.
    cgroup_plan cgroups;
    std::vector<std::string> thermal_folders; ///< Each CPU's counts of overheating, which would show its load.
    std::string apparmor_profile;             ///< Empty if containers get none.

    /// Whether the account has no subordinate ids, so that a container has a single user.
    [[nodiscard]] bool has_one_id() const { return ids == "own"; }
};

/// Returns the path of the program `name`, or an empty string. Blocks.
std::string find_program(const std::string& name);

/// Returns "FIRST:COUNT" for an account's largest range in the text of /etc/subuid or /etc/subgid, or an empty string.
std::string find_subordinate_range(const std::string& ranges, const std::string& account, const std::string& uid);

/// Looks for `runtime`, or else for crun and then runc, and loads the AppArmor profile. Throws `probe_failure`.
awaitable<platform> inspect_platform(std::string runtime, clock::time_point deadline);

} // namespace cofferdam::oci
