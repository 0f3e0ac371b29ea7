#include "engine/docker/translation.hpp"

#include "engine/guest_files.hpp"

#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

namespace cofferdam {
namespace {

namespace json = boost::json;

/// `--mount` is a line of CSV.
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

json::array to_array(const std::vector<std::string>& strings) {
    json::array array;
    for (const auto& text : strings) {
        array.emplace_back(text);
    }
    return array;
}

/// The options of each in-memory folder.
std::map<std::string, std::string> in_memory(const container_spec& spec, client_dialect dialect) {
    const auto options = [&](bool executable, std::uint64_t size) {
        return std::string{"rw,nosuid,nodev,"} + (executable ? "exec" : "noexec") + ",size=" + std::to_string(size) +
               (dialect == client_dialect::podman
                    ? ",U,notmpcopyup"
                    : ",uid=" + std::to_string(spec.uid) + ",gid=" + std::to_string(spec.gid));
    };
    std::map<std::string, std::string> all;
    for (const auto& path : spec.scratch) {
        all[path] = options(spec.scratch_executable, spec.scratch_size);
    }
    // A volume would be root's, unless the image has the folder. With 0, the size has no limit.
    if (spec.workspace_copied) {
        all[spec.workspace_mount] = options(true, spec.workspace_copy_size());
    }
    return all;
}

std::vector<std::string> extra_hosts(const container_spec& spec) {
    return spec.host_address.empty() ? std::vector<std::string>{}
                                     : std::vector{"host.docker.internal:" + spec.host_address};
}

json::object bind_mount(const std::string& source, const std::string& target, bool read_only) {
    return {{"Type", "bind"}, {"Source", source}, {"Target", target}, {"ReadOnly", read_only}};
}

json::object host_config(const container_spec& spec, const std::string& hosts_file) {
    json::array mounts;
    mounts.emplace_back(json::object{{"Type", "volume"},
                                     {"Source", guest_volume()},
                                     {"Target", guest_folder},
                                     {"ReadOnly", !spec.guest_writable},
                                     {"VolumeOptions", json::object{{"NoCopy", true}}}});
    if (spec.workspace && !spec.workspace_copied) {
        mounts.emplace_back(bind_mount(spec.workspace->path, spec.workspace_mount, spec.workspace_read_only));
    }
    if (!spec.channel.empty()) {
        mounts.emplace_back(bind_mount(spec.channel, std::string{channel_mount}, true));
    }
    if (!hosts_file.empty() && spec.network == "none") {
        mounts.emplace_back(bind_mount(hosts_file, "/etc/hosts", true));
    }
    json::object scratch;
    for (const auto& [path, mount_options] : in_memory(spec, client_dialect::docker)) {
        scratch[path] = mount_options;
    }
    json::array ulimits;
    ulimits.emplace_back(json::object{{"Name", "core"}, {"Soft", 0}, {"Hard", 0}});

    // To Docker, 0 is no limit.
    return {{"AutoRemove", true},
            {"Init", false},
            {"Runtime", spec.runtime},
            {"LogConfig", json::object{{"Type", "none"}}},
            {"CgroupnsMode", "private"},
            {"IpcMode", "private"},
            {"Ulimits", std::move(ulimits)},
            {"CapDrop", to_array(spec.dropped_capabilities)},
            {"SecurityOpt", to_array(spec.security_options)},
            {"ReadonlyRootfs", spec.read_only_root},
            {"NetworkMode", spec.network},
            {"ExtraHosts", to_array(extra_hosts(spec))},
            {"Memory", spec.memory.value_or(0)},
            {"MemorySwap", spec.memory.value_or(0)},
            {"NanoCpus", spec.nano_cpus.value_or(0)},
            {"PidsLimit", spec.pids.value_or(0)},
            {"ShmSize", spec.scratch_size},
            {"Tmpfs", std::move(scratch)},
            {"Mounts", std::move(mounts)}};
}

} // namespace

std::vector<std::string> docker_arguments(const container_spec& spec, const container_identity& identity,
                                          client_dialect dialect) {
    const bool podman = dialect == client_dialect::podman;
    std::vector<std::string> words{"--rm",         "--pull=never",      "--no-healthcheck",
                                   "--init=false", "--log-driver=none", "--cgroupns=private",
                                   "--ipc=private"};
    if (podman) {
        // One --ulimit would set all those of its configuration aside. The guest turns core dumps off too.
        words.insert(words.end(), {"--read-only-tmpfs=false", "--http-proxy=false"});
    } else {
        words.emplace_back("--ulimit=core=0");
    }
    const auto flag = [&](std::string_view name, const std::string& value) {
        words.push_back("--" + std::string{name} + '=' + value);
    };
    flag("name", identity.name);
    flag("label", std::string{owner_label} + '=' + identity.owner);
    flag("label", std::string{created_label} + '=' + identity.created);
    flag("user", spec.user());
    for (const auto& capability : spec.dropped_capabilities) {
        flag("cap-drop", capability);
    }
    for (const auto& option : spec.security_options) {
        flag("security-opt", option);
    }
    flag("read-only", spec.read_only_root ? "true" : "false");
    flag("network", spec.network);
    for (const auto& host : extra_hosts(spec)) {
        flag("add-host", host);
    }
    if (spec.memory) {
        flag("memory", std::to_string(*spec.memory));
        flag("memory-swap", std::to_string(*spec.memory));
    }
    if (spec.nano_cpus) {
        flag("cpus", decimal_cpus(*spec.nano_cpus));
    }
    flag("pids-limit", std::to_string(spec.pids.value_or(0)));
    flag("shm-size", std::to_string(spec.scratch_size));
    for (const auto& [path, mount_options] : in_memory(spec, dialect)) {
        flag("tmpfs", (path + ':').append(mount_options));
    }
    if (!spec.runtime.empty()) {
        flag("runtime", spec.runtime);
    }
    // Podman gives a new volume to the user of the first container, which may have been one that found it empty.
    if (podman && spec.guest_writable) {
        flag("cap-add", "DAC_OVERRIDE");
    }
    // Without nocopy, an image could supply the first content of the volume.
    flag("volume", guest_volume() + ':' + std::string{guest_folder} + (spec.guest_writable ? ":nocopy" : ":nocopy,ro"));
    if (spec.workspace && !spec.workspace_copied) {
        // The client refuses a value that ends in white space.
        flag("mount", "type=bind," + csv_field("source=" + spec.workspace->path + '/') + ',' +
                          csv_field("target=" + spec.workspace_mount) + (spec.workspace_read_only ? ",readonly" : ""));
    }
    if (!spec.channel.empty()) {
        flag("mount", "type=bind,readonly,source=" + spec.channel + ",target=" + std::string{channel_mount});
    }
    flag("workdir", spec.workspace_mount);
    // The client copies the proxy settings of its config file into any of these that is not given.
    for (const char* name : {"HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy", "FTP_PROXY", "ftp_proxy",
                             "NO_PROXY", "no_proxy", "ALL_PROXY", "all_proxy"}) {
        flag("env", std::string{name} + '=');
    }
    for (const auto& variable : spec.env) {
        flag("env", variable);
    }
    flag("entrypoint", spec.command.front());
    words.emplace_back("--");
    words.push_back(spec.image);
    words.insert(words.end(), spec.command.begin() + 1, spec.command.end());
    return words;
}

std::string docker_create_body(const container_spec& spec, const container_identity& identity,
                               const std::string& hosts_file) {
    json::object labels;
    labels[owner_label] = identity.owner;
    labels[created_label] = identity.created;
    return json::serialize(json::object{{"Image", spec.image},
                                        {"Entrypoint", to_array(spec.command)},
                                        {"Env", to_array(spec.env)},
                                        {"User", spec.user()},
                                        {"WorkingDir", spec.workspace_mount},
                                        {"Labels", std::move(labels)},
                                        {"Healthcheck", json::object{{"Test", to_array({"NONE"})}}},
                                        {"OpenStdin", true},
                                        {"StdinOnce", true},
                                        {"AttachStdin", true},
                                        {"AttachStdout", true},
                                        {"AttachStderr", true},
                                        {"NetworkDisabled", spec.network == "none"},
                                        {"HostConfig", host_config(spec, hosts_file)}});
}

} // namespace cofferdam
