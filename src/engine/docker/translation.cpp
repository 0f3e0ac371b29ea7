#include "engine/docker/translation.hpp"

#include "engine/guest_files.hpp"

#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

#include <algorithm>
#include <array>

namespace cofferdam {
namespace {

namespace json = boost::json;

/// Docker's client and Podman copy their own proxy settings into any of these variables that has no value.
constexpr std::array proxy_variables{"HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy", "FTP_PROXY",
                                     "ftp_proxy",  "NO_PROXY",   "no_proxy",    "ALL_PROXY",   "all_proxy"};

/// Quotes a field of `--mount`, whose value is a line of CSV.
std::string csv_field(const std::string& text) {
    std::string field = "\"";
    for (const char c : text) {
        field.append(c == '"' ? 2 : 1, c);
    }
    return field + '"';
}

std::string decimal_cpus(std::uint64_t nano_cpus) {
    constexpr std::uint64_t billion = 1'000'000'000;
    return std::to_string(nano_cpus / billion) + '.' + std::to_string(billion + (nano_cpus % billion)).substr(1);
}

json::array json_strings(const std::vector<std::string>& strings) {
    json::array array;
    for (const auto& text : strings) {
        array.emplace_back(text);
    }
    return array;
}

/// Returns the mount options of each in-memory folder, by its path.
std::map<std::string, std::string> tmpfs_options(const container_spec& spec, client_dialect dialect) {
    const auto common_options = [](bool executable, std::uint64_t size) {
        return std::string{"rw,nosuid,nodev,"} + (executable ? "exec" : "noexec") + ",size=" + std::to_string(size);
    };
    const auto mount_options = [&](bool executable, std::uint64_t size) {
        return common_options(executable, size) +
               (dialect != client_dialect::docker
                    ? ",U,notmpcopyup"
                    : ",uid=" + std::to_string(spec.user.uid) + ",gid=" + std::to_string(spec.user.gid));
    };
    std::map<std::string, std::string> folders;
    for (const auto& path : spec.scratch) {
        folders[path] = mount_options(spec.scratch_executable, spec.scratch_size);
    }
    // The copy is in memory because root would own a volume, unless the image has the folder. A size of 0 is no limit.
    if (spec.workspace_copied) {
        folders[spec.workspace_mount] = mount_options(true, spec.workspace_copy_size());
    }
    // The times would tell a run which files an earlier one has read.
    if (spec.keeps_workspace()) {
        folders[spec.workspace_mount] += ",noatime";
    }
    // From 4.7 on, Podman makes its own /dev/shm read-only unless it may add writable folders.
    if (dialect == client_dialect::podman && spec.hardening.read_only_root && spec.scratch_size != 0) {
        folders["/dev/shm"] = common_options(false, spec.scratch_size) + ",notmpcopyup,mode=1777";
    }
    // Podman's socket has no way to refuse those folders, but adds none where there is a mount already.
    if (dialect == client_dialect::podman_socket && spec.hardening.read_only_root) {
        folders.try_emplace("/run", "ro,nosuid,nodev");
    }
    return folders;
}

/// Returns the guest's volume in the form of `--volume`. Without nocopy, an image could supply its first content.
std::string guest_volume_mount(const container_spec& spec) {
    return guest_volume() + ':' + std::string{guest_folder} + (spec.guest_writable ? ":nocopy" : ":nocopy,ro");
}

std::vector<std::string> added_capabilities(const container_spec& spec, client_dialect dialect) {
    std::vector<std::string> names;
    names.reserve(spec.capabilities.size() + 1);
    for (const auto& granted : spec.capabilities) {
        names.emplace_back(granted.name);
    }
    // Podman gives a new volume to the user of the first container, which may have been one that found it empty.
    if (dialect != client_dialect::docker && spec.guest_writable) {
        names.emplace_back("DAC_OVERRIDE");
    }
    return names;
}

/// Returns the pids limit to ask for, if any. Only to Docker is 0 no limit.
std::optional<std::uint64_t> pids_setting(const container_spec& spec, client_dialect dialect) {
    return dialect == client_dialect::docker ? spec.pids.value_or(0) : spec.pids;
}

/// Returns whether the engine has to write /etc/hosts, so that the container's name resolves.
bool needs_engine_hosts_file(const container_spec& spec) {
    return !spec.host_name.empty() && std::ranges::count(spec.files, "/etc/hosts", &generated_file::path) == 0;
}

std::vector<std::string> extra_hosts(const container_spec& spec) {
    if (!spec.host_address.empty()) {
        return {"host.docker.internal:" + spec.host_address};
    }
    // On a network, the engine lists the container's name by itself.
    if (spec.network == "none" && needs_engine_hosts_file(spec)) {
        return {spec.host_name + ":127.0.0.1"};
    }
    return {};
}

struct bind_mount {
    std::string source;
    std::string target;
    bool read_only = true;
};

/// A folder's source ends in a slash, because the client refuses a value that ends in white space.
std::vector<bind_mount> bind_mounts(const container_spec& spec) {
    std::vector<bind_mount> mounts;
    if (spec.workspace && !spec.workspace_copied) {
        mounts.push_back({spec.workspace->path + '/', spec.workspace_mount, spec.workspace_read_only});
    }
    for (const auto& [path, folder] : spec.mounts) {
        mounts.push_back({folder.path + '/', path});
    }
    if (!spec.channel_socket.empty()) {
        mounts.push_back({spec.channel_socket, std::string{channel_mount}});
    }
    for (const auto& file : spec.files) {
        mounts.push_back({file.host_path, file.path});
    }
    return mounts;
}

/// Returns the part of "HostConfig" that follows from the hardening.
json::object hardening_host_config(const container_hardening& hardening) {
    json::object config{{"ReadonlyRootfs", hardening.read_only_root},
                        {"CapDrop", json_strings({"ALL"})},
                        {"IpcMode", "private"},
                        {"CgroupnsMode", "private"},
                        {"LogConfig", json::object{{"Type", "none"}}},
                        {"Init", false}};
    if (hardening.no_new_privileges) {
        config["SecurityOpt"] = json_strings({"no-new-privileges"});
    }
    return config;
}

json::object host_config(const container_spec& spec, client_dialect dialect) {
    json::array mounts;
    for (const auto& [source, target, read_only] : bind_mounts(spec)) {
        mounts.push_back({{"Type", "bind"}, {"Source", source}, {"Target", target}, {"ReadOnly", read_only}});
    }
    json::object scratch;
    for (const auto& [path, mount_options] : tmpfs_options(spec, dialect)) {
        scratch[path] = mount_options;
    }

    auto config = hardening_host_config(spec.hardening);
    // Podman would ignore the "NoCopy" of an entry in "Mounts".
    config["Binds"] = json_strings({guest_volume_mount(spec)});
    config["CapAdd"] = json_strings(added_capabilities(spec, dialect));
    for (auto& list = config["GroupAdd"].emplace_array(); const auto group : spec.user.groups) {
        list.emplace_back(std::to_string(group));
    }
    if (spec.separate_guest_user) {
        config["Sysctls"].emplace_object()[time_wait_limit] = "0";
    }
    config["AutoRemove"] = true;
    config["Runtime"] = spec.runtime;
    config["NetworkMode"] = spec.network;
    config["ExtraHosts"] = json_strings(extra_hosts(spec));
    // To Docker, 0 is no limit.
    config["Memory"] = spec.memory.value_or(0);
    config["MemorySwap"] = spec.limits_swap ? spec.memory.value_or(0) : 0;
    config["NanoCpus"] = spec.nano_cpus.value_or(0);
    if (const auto pids = pids_setting(spec, dialect)) {
        config["PidsLimit"] = *pids;
    }
    config["ShmSize"] = spec.scratch_size;
    config["Tmpfs"] = std::move(scratch);
    config["Mounts"] = std::move(mounts);
    return config;
}

/// Returns the client's flags that follow from the hardening.
std::vector<std::string> hardening_flags(const container_hardening& hardening, client_dialect dialect) {
    std::vector<std::string> flags{"--cap-drop=ALL",    "--ipc=private",    "--cgroupns=private",
                                   "--log-driver=none", "--no-healthcheck", "--init=false"};
    if (hardening.no_new_privileges) {
        flags.emplace_back("--security-opt=no-new-privileges");
    }
    flags.emplace_back(hardening.read_only_root ? "--read-only=true" : "--read-only=false");
    if (dialect == client_dialect::podman) {
        if (hardening.read_only_root) {
            flags.emplace_back("--read-only-tmpfs=false");
        }
        flags.emplace_back("--http-proxy=false");
    }
    for (const char* name : proxy_variables) {
        flags.push_back("--env=" + std::string{name} + '=');
    }
    return flags;
}

} // namespace

std::vector<std::string> docker_arguments(const container_spec& spec, const container_identity& identity,
                                          client_dialect dialect) {
    auto arguments = hardening_flags(spec.hardening, dialect);
    arguments.insert(arguments.end(), {"--rm", "--pull=never"});
    const auto flag = [&](std::string_view name, const std::string& value) {
        arguments.push_back("--" + std::string{name} + '=' + value);
    };
    flag("name", identity.name);
    flag("label", std::string{owner_label} + '=' + identity.owner);
    flag("label", std::string{created_label} + '=' + identity.created);
    if (!spec.uses_image_user) {
        flag("user", spec.guest_user().text());
    }
    for (const auto group : spec.user.groups) {
        flag("group-add", std::to_string(group));
    }
    for (const auto& name : added_capabilities(spec, dialect)) {
        flag("cap-add", name);
    }
    if (!spec.host_name.empty()) {
        flag("hostname", spec.host_name);
    }
    if (spec.separate_guest_user) {
        flag("sysctl", std::string{time_wait_limit} + "=0");
    }
    flag("network", spec.network);
    for (const auto& host : extra_hosts(spec)) {
        flag("add-host", host);
    }
    if (spec.memory) {
        flag("memory", std::to_string(*spec.memory));
    }
    if (spec.memory && spec.limits_swap) {
        flag("memory-swap", std::to_string(*spec.memory));
    }
    if (spec.nano_cpus) {
        flag("cpus", decimal_cpus(*spec.nano_cpus));
    }
    if (const auto pids = pids_setting(spec, dialect)) {
        flag("pids-limit", std::to_string(*pids));
    }
    flag("shm-size", std::to_string(spec.scratch_size));
    for (const auto& [path, mount_options] : tmpfs_options(spec, dialect)) {
        flag("tmpfs", (path + ':').append(mount_options));
    }
    if (!spec.runtime.empty()) {
        flag("runtime", spec.runtime);
    }
    flag("volume", guest_volume_mount(spec));
    for (const auto& [source, target, read_only] : bind_mounts(spec)) {
        flag("mount", (read_only ? "type=bind,readonly," : "type=bind,") + csv_field("source=" + source) + ',' +
                          csv_field("target=" + target));
    }
    if (!spec.working_directory.empty()) {
        flag("workdir", spec.working_directory);
    }
    flag("entrypoint", spec.command.front());
    arguments.emplace_back("--");
    arguments.push_back(spec.image);
    arguments.insert(arguments.end(), spec.command.begin() + 1, spec.command.end());
    return arguments;
}

std::string docker_create_body(const container_spec& spec, const container_identity& identity, client_dialect dialect) {
    json::object labels;
    labels[owner_label] = identity.owner;
    labels[created_label] = identity.created;
    json::object body{{"Image", spec.image},
                      {"Entrypoint", json_strings(spec.command)},
                      {"Hostname", spec.host_name},
                      {"User", spec.uses_image_user ? "" : spec.guest_user().text()},
                      {"WorkingDir", spec.working_directory},
                      {"Labels", std::move(labels)},
                      {"OpenStdin", true},
                      {"StdinOnce", true},
                      {"AttachStdin", true},
                      {"AttachStdout", true},
                      {"AttachStderr", true},
                      {"NetworkDisabled", spec.network == "none" && !needs_engine_hosts_file(spec)},
                      {"HostConfig", host_config(spec, dialect)}};
    if (dialect != client_dialect::docker) {
        for (auto& list = body["Env"].emplace_array(); const char* name : proxy_variables) {
            list.emplace_back(std::string{name} + '=');
        }
    }
    body["Healthcheck"] = json::object{{"Test", json_strings({"NONE"})}};
    return json::serialize(body);
}

} // namespace cofferdam
