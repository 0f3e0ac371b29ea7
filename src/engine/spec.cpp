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

container_spec make_spec(const request::settings& asked, std::optional<host_folder> workspace) {
    const std::string home{home_folder};
    container_spec spec;
    spec.image = asked.image;
    spec.command = {guest_file("guest"), "container"};
    // The name stands in for a user whom the image does not know.
    spec.env = {"HOME=" + home, "USER=agent"};
    spec.network = asked.network.name.value_or(spec.network);
    spec.api_bridge = asked.network.api_bridge.has_value();
    spec.proxy = !asked.network.allowed_hosts.empty();
    spec.memory = asked.memory;
    if (asked.cpus) {
        spec.nano_cpus = static_cast<std::uint64_t>(std::llround(*asked.cpus * 1e9));
    }
    spec.pids = asked.pids;
    spec.scratch = {"/tmp", home, std::string{cache_folder}};
    spec.scratch_size = asked.scratch_size;
    spec.scratch_executable = asked.scratch_executable;
    spec.workspace_mount = asked.workspace_mount;

    if (!workspace) {
        spec.scratch.push_back(asked.workspace_mount);
    } else if (workspace->uid != 0) {
        // So that the owner can read and delete what the command writes. Root's user and group are never taken.
        spec.uid = workspace->uid;
        spec.gid = workspace->gid != 0 ? workspace->gid : spec.gid;
    }
    spec.workspace_read_only = workspace && asked.workspace_access == access::read_only;
    spec.workspace = std::move(workspace);
    return spec;
}

} // namespace cofferdam
