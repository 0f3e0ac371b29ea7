#include "engine/docker/platform.hpp"

#include "base/failure.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "engine/guest_files.hpp"

#include <algorithm>

namespace cofferdam {
namespace {

std::uint64_t count_of(const boost::json::value& number) {
    boost::system::error_code not_a_count;
    const auto count = number.to_number<std::uint64_t>(not_a_count);
    return not_a_count ? 0 : count;
}

/// Podman uses Go's names for architectures, and Docker those of `uname -m`.
std::string uname_architecture(const std::string& name) {
    if (name == "amd64") {
        return "x86_64";
    }
    return name == "arm64" ? "aarch64" : name;
}

int cgroup_version_of(const boost::json::value& version) {
    const auto text = text_of(version);
    if (text.ends_with('1')) {
        return 1;
    }
    return text.ends_with('2') ? 2 : 0;
}

docker_platform read_docker_info(const boost::json::value& answer) {
    docker_platform platform;
    auto& info = platform.info;
    const auto architecture = text_of(member(answer, "Architecture"));
    info.version = text_of(member(answer, "ServerVersion"));
    info.architecture = uname_architecture(architecture);
    info.storage_driver = text_of(member(answer, "Driver"));
    info.limits_memory = member(answer, "MemoryLimit") == true;
    info.limits_swap = member(answer, "SwapLimit") == true;
    info.limits_cpu = member(answer, "CpuCfsQuota") == true;
    info.limits_pids = member(answer, "PidsLimit") == true;
    info.memory_bytes = count_of(member(answer, "MemTotal"));
    info.cgroup_version = cgroup_version_of(member(answer, "CgroupVersion"));
    info.snap = text_of(member(answer, "DockerRootDir")).starts_with("/var/snap/");
    for (const auto& option : items(member(answer, "SecurityOptions"))) {
        const auto text = text_of(option);
        info.filters_system_calls |= text.starts_with("name=seccomp") && !contains(text, "unconfined");
        info.rootless |= text == "name=rootless" || text == "name=userns";
        info.selinux |= text == "name=selinux";
        platform.apparmor |= text.starts_with("name=apparmor");
    }
    // Docker's client drops the fields that only Podman has, which leaves the architecture's name to go by.
    if (!member(answer, "BuildahVersion").is_null() || architecture != info.architecture) {
        platform.dialect = client_dialect::podman_socket;
        // On cgroup v2 it does not look for these, and says no. If they are missing, the runtime or the guest says so.
        info.limits_cpu |= info.cgroup_version == 2;
        info.limits_swap |= info.cgroup_version == 2;
    }
    return platform;
}

docker_platform read_podman_info(const boost::json::value& answer) {
    const auto& host = member(answer, "host");
    const auto& security = member(host, "security");
    docker_platform platform;
    auto& info = platform.info;
    info.version = text_of(member(member(answer, "version"), "Version"));
    info.architecture = uname_architecture(text_of(member(host, "arch")));
    info.storage_driver = text_of(member(member(answer, "store"), "graphDriverName"));
    info.rootless = member(security, "rootless") == true;
    info.filters_system_calls = member(security, "seccompEnabled") == true;
    info.selinux = member(security, "selinuxEnabled") == true;
    info.memory_bytes = count_of(member(host, "memTotal"));
    info.cgroup_version = cgroup_version_of(member(host, "cgroupVersion"));
    // On cgroup v1 a rootless Podman takes the limits, and ignores them.
    const auto has_controller = [&](const char* name) {
        return (!info.rootless || info.cgroup_version == 2) &&
               std::ranges::count(items(member(host, "cgroupControllers")), name, text_of) != 0;
    };
    info.limits_memory = info.limits_swap = has_controller("memory");
    info.limits_cpu = has_controller("cpu");
    info.limits_pids = has_controller("pids");
    platform.dialect = client_dialect::podman;
    platform.apparmor = member(security, "apparmorEnabled") == true;
    const auto id_ranges = items(member(member(host, "idMappings"), "uidmap"));
    platform.lacks_subordinate_ids = id_ranges.size() == 1 && member(id_ranges.front(), "size") == 1;
    return platform;
}

/// Podman's socket pastes the paths of a mount, unquoted, into a line of CSV.
void require_plain_mount_paths(const container_spec& spec) {
    for (const auto& [path, folder] : spec.mounts) {
        if ((path + folder.path).find_first_of(",\"\r\n") != std::string::npos) {
            throw failure{errc::invalid_request, "Podman's socket cannot mount " + quote(folder.path) + " at " +
                                                     quote(path) +
                                                     ", because a path has a comma, a quote or a line break; use "
                                                     "Podman's client, with '--docker podman', or copy_in"};
        }
    }
}

} // namespace

void docker_platform::adapt(container_spec& spec) const {
    if (info.rootless) {
        spec.adapt_to_shifted_ids();
    }
    if (lacks_subordinate_ids && spec.user.uid != 0) {
        throw failure{errc::start_failed,
                      "your account has no subordinate ids, so a rootless container can have no user but root. Add a "
                      "range that /etc/subuid gives to nobody else, as with 'sudo usermod --add-subuids 200000-265535 "
                      "--add-subgids 200000-265535 $USER', and run 'podman system migrate'"};
    }
    if (dialect == client_dialect::podman_socket) {
        require_plain_mount_paths(spec);
    }
    if (spec.workspace && (info.selinux || dialect == client_dialect::podman_socket)) {
        spec.workspace_copied = true;
    }
    spec.limits_swap = info.limits_swap;
    spec.host_files_need_labels = info.selinux;
    // With this setting, AppArmor keeps the snap's runtime from starting any program. It also makes crun stack two
    // profiles, between which signals are denied. The guest makes the setting itself, before any command.
    if (info.snap || (is_podman() && apparmor && !info.rootless)) {
        spec.hardening.no_new_privileges = false;
    }
    // Podman's default is a limit, and its 0 is one process to runc 1.4. Its -1 becomes 0 up to Podman 5.3.
    if (is_podman() && info.limits_pids && !spec.pids) {
        spec.pids = max_linux_pids;
    }
}

docker_platform parse_docker_info(std::string_view info_json) {
    const auto answer = parse_json(info_json);
    if (const auto& errors = member(answer, "ServerErrors"); !items(errors).empty()) {
        throw std::runtime_error{one_line(text_of(items(errors).front()))};
    }
    const auto& podman_host = member(answer, "host");
    auto platform = podman_host.is_object() ? read_podman_info(answer) : read_docker_info(answer);
    const auto& info = platform.info;
    if (info.version.empty()) {
        throw std::runtime_error{"its answer is not that of a Docker engine: " + one_line(info_json.substr(0, 200))};
    }
    if (const auto system = text_of(podman_host.is_object() ? member(podman_host, "os") : member(answer, "OSType"));
        system != "linux" || info.architecture != guest_architecture()) {
        throw std::runtime_error{"it runs " + one_line(system + " on " + info.architecture) +
                                 ", and this build's guest needs linux on the CPU architecture " +
                                 std::string{guest_architecture()}};
    }
    return platform;
}

} // namespace cofferdam
