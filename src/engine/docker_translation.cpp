#include "engine/docker_translation.hpp"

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
    if (spec.workspace) {
        mounts.emplace_back(bind_mount(spec.workspace->path, spec.workspace_mount, spec.workspace_read_only));
    }
    if (!spec.channel.empty()) {
        mounts.emplace_back(bind_mount(spec.channel, std::string{channel_mount}, true));
    }
    if (!hosts_file.empty() && spec.network == "none") {
        mounts.emplace_back(bind_mount(hosts_file, "/etc/hosts", true));
    }
    json::object scratch;
    for (const auto& path : spec.scratch) {
        scratch[path] = spec.scratch_options();
    }
    json::array ulimits;
    ulimits.emplace_back(json::object{{"Name", "core"}, {"Soft", 0}, {"Hard", 0}});

    // To Docker, 0 is no limit.
    return {{"AutoRemove", true},
            {"Init", false},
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

std::vector<std::string> docker_arguments(const container_spec& spec, const container_identity& identity) {
    std::vector<std::string> words{"--rm",          "--pull=never",      "--no-healthcheck",
                                   "--init=false",  "--log-driver=none", "--cgroupns=private",
                                   "--ipc=private", "--ulimit=core=0"};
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
    flag("memory", std::to_string(spec.memory.value_or(0)));
    flag("memory-swap", std::to_string(spec.memory.value_or(0)));
    flag("cpus", decimal_cpus(spec.nano_cpus.value_or(0)));
    flag("pids-limit", std::to_string(spec.pids.value_or(0)));
    flag("shm-size", std::to_string(spec.scratch_size));
    for (const auto& path : spec.scratch) {
        flag("tmpfs", path + ':' + spec.scratch_options());
    }
    // Without nocopy, an image could supply the first content of the volume.
    flag("mount", "type=volume,volume-nocopy,source=" + guest_volume() + ",target=" + std::string{guest_folder} +
                      (spec.guest_writable ? "" : ",readonly"));
    if (spec.workspace) {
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
