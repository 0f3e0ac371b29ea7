#include "engine/spec.hpp"

#include "engine/guest_files.hpp"

#include <algorithm>
#include <cmath>

namespace cofferdam {

std::string container_spec::user() const {
    return std::to_string(uid) + ':' + std::to_string(gid);
}

std::uint64_t container_spec::workspace_copy_size() const {
    return memory ? *memory - std::clamp<std::uint64_t>(*memory / 8, 3UL << 20U, 64UL << 20U) : 0;
}

container_spec make_spec(const request::settings& settings, std::optional<host_folder> workspace) {
    container_spec spec;
    spec.image = settings.image;
    spec.command = {guest_file("guest"), "container"};
    // USER gives a name to a user id that the image does not know.
    spec.env = {"HOME=" + std::string{home_folder}, "USER=agent"};
    spec.network = settings.network.name.value_or(spec.network);
    spec.api_bridge = settings.network.api_bridge.has_value();
    spec.proxy = !settings.network.allowed_hosts.empty();
    spec.memory = settings.memory;
    if (settings.cpus) {
        spec.nano_cpus = static_cast<std::uint64_t>(std::llround(*settings.cpus * 1e9));
    }
    spec.pids = settings.pids;
    spec.scratch = {"/tmp", std::string{home_folder}, std::string{cache_folder}};
    spec.scratch_size = settings.scratch_size;
    spec.scratch_executable = settings.scratch_executable;
    spec.workspace_mount = settings.workspace_mount;

    if (!workspace) {
        spec.scratch.push_back(settings.workspace_mount);
    } else if (workspace->uid != 0) {
        // Commands run as the workspace's owner, who can then read and delete what they write. Root's user and group
        // are never used.
        spec.uid = workspace->uid;
        spec.gid = workspace->gid != 0 ? workspace->gid : spec.gid;
    }
    spec.workspace_read_only = workspace && settings.workspace_access == access::read_only;
    spec.workspace = std::move(workspace);
    return spec;
}

} // namespace cofferdam
