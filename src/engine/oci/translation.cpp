#include "engine/oci/translation.hpp"

#include "base/text.hpp"

#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <boost/json/value_from.hpp>

#include <algorithm>

#include <sys/resource.h>

namespace cofferdam::oci {
namespace {

using boost::json::value_from;
using json_list = boost::json::array;
using json_fields = boost::json::object;
using words = std::vector<std::string>;

bool has_variable(const words& env, std::string_view name) {
    return std::ranges::any_of(env, [&](const auto& entry) { return entry.starts_with(std::string{name} + '='); });
}

/// An image's volume is the root's own folder if that is writable, and otherwise a scratch folder.
void add_volumes(container_spec& spec, const words& volumes) {
    for (const auto& volume : spec.hardening.read_only_root ? volumes : words{}) {
        const auto path = ("/" / std::filesystem::path{volume} / "").lexically_normal().parent_path().native();
        const auto is_in = [&](std::string_view folder) { return within(path, folder); };
        const bool is_taken =
            path == "/" || std::ranges::count(spec.scratch, path) != 0 ||
            std::ranges::any_of(std::array<std::string_view, 4>{"/dev", "/proc", "/sys", guest_folder}, is_in) ||
            (spec.workspace && is_in(spec.workspace_mount)) ||
            std::ranges::any_of(spec.mounts, [&](const auto& mount) { return is_in(mount.first); });
        if (!is_taken) {
            spec.scratch.push_back(path);
        }
    }
}

json_fields mount_entry(std::string_view path, std::string_view type, std::string_view source, const words& options) {
    return {{"destination", path}, {"type", type}, {"source", source}, {"options", value_from(options)}};
}

json_fields bind_entry(std::string_view path, std::string_view source, bool read_only) {
    return mount_entry(path, "bind", source, {"rbind", "rprivate", "nosuid", "nodev", read_only ? "ro" : "rw"});
}

json_list kernel_mounts(const bundle& container, const platform& machine) {
    const auto& spec = container.spec;
    words terminals{"nosuid", "noexec", "newinstance", "ptmxmode=0666", "mode=0620"};
    if (!machine.has_one_id()) {
        terminals.emplace_back("gid=5");
    }
    // Where there is one user, commands own /dev.
    json_list mounts{
        mount_entry("/proc", "proc", "proc", {"nosuid", "noexec", "nodev"}),
        mount_entry("/dev", "tmpfs", "tmpfs",
                    {"nosuid", "strictatime", "mode=755", "size=65536k", machine.has_one_id() ? "ro" : "rw"}),
        mount_entry("/dev/pts", "devpts", "devpts", terminals),
        mount_entry("/dev/mqueue", "mqueue", "mqueue", {"nosuid", "noexec", "nodev"}),
        mount_entry("/dev/shm", "tmpfs", "shm",
                    {"nosuid", "noexec", "nodev", "mode=1777", "size=" + std::to_string(spec.scratch_size)}),
        mount_entry("/sys", "sysfs", "sysfs", {"nosuid", "noexec", "nodev", "ro"})};
    // Without a cgroup of its own, the container would show the host's, whose counters the guest must not report.
    const auto& cgroups = machine.cgroups;
    if (cgroups.manager == cgroup_plan::driver::helper) {
        // crun's own mount for version 1 would be a folder that anyone can write to.
        mounts.emplace_back(
            mount_entry("/sys/fs/cgroup", "tmpfs", "tmpfs", {"nosuid", "noexec", "nodev", "mode=755", "ro"}));
        for (const auto& hierarchy : cgroups.hierarchies) {
            mounts.emplace_back(bind_entry(hierarchy, hierarchy + cgroups.path_for(container.identity.name), true));
        }
    } else if (cgroups.is_up_to_runtime()) {
        mounts.emplace_back(mount_entry("/sys/fs/cgroup", "cgroup", "cgroup", {"nosuid", "noexec", "nodev", "ro"}));
    }
    return mounts;
}

json_list all_mounts(const bundle& container, const platform& machine) {
    const auto& spec = container.spec;
    // In the order of their paths, a folder comes before what is in it.
    std::map<std::string, json_fields> own;
    const auto add_in_memory = [&](const std::string& path, bool executable, std::uint64_t size, const char* times) {
        own[path] = mount_entry(path, "tmpfs", "tmpfs",
                                {"nosuid", "nodev", executable ? "exec" : "noexec", times, "mode=755",
                                 "size=" + std::to_string(size), "uid=" + std::to_string(spec.user.uid),
                                 "gid=" + std::to_string(spec.user.gid)});
    };
    for (const auto& path : spec.scratch) {
        add_in_memory(path, spec.scratch_executable, spec.scratch_size, "relatime");
    }
    if (spec.workspace_copied) {
        add_in_memory(spec.workspace_mount, true, spec.workspace_copy_size(),
                      spec.keeps_workspace() ? "noatime" : "relatime");
    } else if (spec.workspace) {
        own[spec.workspace_mount] = bind_entry(spec.workspace_mount, spec.workspace->path, spec.workspace_read_only);
    }
    for (const auto& [path, folder] : spec.mounts) {
        own[path] = bind_entry(path, folder.path, true);
    }
    for (const auto& file : spec.files) {
        const bool is_account_file = file.path == "/etc/passwd" || file.path == "/etc/group";
        own[file.path] = bind_entry(file.path, file.host_path, spec.hardening.read_only_root || is_account_file);
    }
    auto mounts = kernel_mounts(container, machine);
    for (auto& [path, entry] : own) {
        mounts.emplace_back(std::move(entry));
    }
    if (!spec.channel_socket.empty()) {
        mounts.emplace_back(bind_entry(channel_mount, spec.channel_socket, true));
    }
    // This comes last, so that no link in the image can put another mount over it.
    mounts.emplace_back(bind_entry(guest_folder, container.guest_folder, true));
    return mounts;
}

/// Other limits are the host process's own. These would give a command more than Docker does, or a stack of another
/// size.
json_list resource_limits() {
    json_list limits;
    const auto add = [&](const char* name, auto resource, rlim_t soft, rlim_t hard) {
        rlimit own{};
        ::getrlimit(resource, &own);
        limits.emplace_back(json_fields{
            {"type", name}, {"soft", std::min(soft, own.rlim_max)}, {"hard", std::min(hard, own.rlim_max)}});
    };
    add("RLIMIT_NICE", RLIMIT_NICE, 0, 0);
    add("RLIMIT_RTPRIO", RLIMIT_RTPRIO, 0, 0);
    add("RLIMIT_MEMLOCK", RLIMIT_MEMLOCK, 8UL << 20U, 8UL << 20U);
    add("RLIMIT_STACK", RLIMIT_STACK, 8UL << 20U, RLIM_INFINITY);
    return limits;
}

json_fields process_entry(const bundle& container, const platform& machine) {
    const auto& spec = container.spec;
    const auto user = spec.guest_user();
    words capabilities;
    for (const auto& granted : spec.capabilities) {
        capabilities.push_back("CAP_" + std::string{granted.name});
    }
    json_fields user_entry{{"uid", user.uid}, {"gid", user.gid}, {"umask", 022}};
    if (!machine.has_one_id()) {
        auto groups = spec.user.groups;
        groups.push_back(user.gid);
        user_entry["additionalGids"] = value_from(groups);
    }
    const auto held = value_from(user.uid == 0 ? capabilities : words{});
    json_fields process{
        {"args", value_from(spec.command)},
        {"cwd", spec.working_directory},
        {"env", value_from(container.env)},
        {"user", std::move(user_entry)},
        {"capabilities", json_fields{{"bounding", value_from(capabilities)}, {"effective", held}, {"permitted", held}}},
        {"rlimits", resource_limits()},
        {"noNewPrivileges", spec.hardening.no_new_privileges}};
    if (!machine.apparmor_profile.empty()) {
        process["apparmorProfile"] = machine.apparmor_profile;
    }
    return process;
}

constexpr std::uint64_t cpu_period_us = 100'000;

std::uint64_t cpu_quota_us(const container_spec& spec) {
    return spec.nano_cpus.value_or(0) / (1'000'000'000 / cpu_period_us);
}

/// Returns what `resources_entry` does, as the files of cgroup v1.
words cgroup_settings(const container_spec& spec, const cgroup_plan& cgroups) {
    words settings;
    if (cgroups.controllers.contains("devices")) {
        settings.emplace_back("devices.deny a");
        // These are null, zero, full, random, urandom, tty, ptmx and the terminals.
        for (const std::string device : {"1:3", "1:5", "1:7", "1:8", "1:9", "5:0", "5:2", "136:*"}) {
            settings.push_back("devices.allow c " + device + " rwm");
        }
    }
    if (spec.memory) {
        settings.push_back("memory.limit_in_bytes " + std::to_string(*spec.memory));
    }
    if (spec.memory && spec.limits_swap) {
        settings.push_back("memory.memsw.limit_in_bytes " + std::to_string(*spec.memory));
    }
    if (spec.pids) {
        settings.push_back("pids.max " + std::to_string(*spec.pids));
    }
    if (spec.nano_cpus) {
        settings.push_back("cpu.cfs_period_us " + std::to_string(cpu_period_us));
        settings.push_back("cpu.cfs_quota_us " + std::to_string(cpu_quota_us(spec)));
    }
    return settings;
}

json_fields resources_entry(const container_spec& spec, const platform& machine) {
    json_fields resources;
    // The runtime adds the usual devices. In a user namespace, no other can be made or opened anyway.
    if (!machine.info.rootless) {
        resources["devices"].emplace_array().emplace_back(json_fields{{"allow", false}, {"access", "rwm"}});
    }
    if (spec.memory) {
        auto& memory = resources["memory"].emplace_object();
        memory["limit"] = *spec.memory;
        if (spec.limits_swap) {
            memory["swap"] = *spec.memory;
        }
    }
    if (spec.nano_cpus) {
        resources["cpu"] = json_fields{{"period", cpu_period_us}, {"quota", cpu_quota_us(spec)}};
    }
    if (spec.pids) {
        resources["pids"].emplace_object()["limit"] = *spec.pids;
    }
    return resources;
}

json_fields linux_entry(const bundle& container, const platform& machine) {
    const auto& spec = container.spec;
    words masked{"/proc/acpi",       "/proc/asound",        "/proc/interrupts",  "/proc/kcore",
                 "/proc/keys",       "/proc/latency_stats", "/proc/sched_debug", "/proc/scsi",
                 "/proc/timer_list", "/proc/timer_stats",   "/sys/firmware",     "/sys/devices/virtual/powercap"};
    masked.insert(masked.end(), machine.thermal_folders.begin(), machine.thermal_folders.end());
    json_fields entry{
        {"maskedPaths", value_from(masked)},
        {"readonlyPaths", value_from(words{"/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"})},
        {"rootfsPropagation", "rprivate"}};
    auto& settings = entry["sysctl"].emplace_object();
    settings["net.ipv4.ip_unprivileged_port_start"] = "0";
    if (!machine.info.rootless) {
        settings["net.ipv4.ping_group_range"] = "0 2147483647";
    }
    if (spec.separate_guest_user) {
        settings[time_wait_limit] = "0";
    }
    words kinds{"cgroup", "ipc", "mount", "network", "pid", "uts"};
    // The helper has the account as root. A namespace within its own gives that one id another number.
    if (const auto& user = spec.user; machine.has_one_id() && (user.uid != 0 || user.gid != 0)) {
        kinds.emplace_back("user");
        for (const auto& [field, id] : {std::pair{"uidMappings", user.uid}, {"gidMappings", user.gid}}) {
            entry[field].emplace_array().emplace_back(json_fields{{"containerID", id}, {"hostID", 0}, {"size", 1}});
        }
    }
    for (auto& list = entry["namespaces"].emplace_array(); const auto& kind : kinds) {
        list.emplace_back(json_fields{{"type", kind}});
    }
    if (machine.cgroups.is_up_to_runtime()) {
        entry["cgroupsPath"] = machine.cgroups.path_for(container.identity.name);
        entry["resources"] = resources_entry(spec, machine);
    }
    return entry;
}

} // namespace

words apply_image(container_spec& spec, const image_record& image,
                  const std::function<account_files()>& read_accounts) {
    if (spec.uses_image_user && !image.user.empty()) {
        const auto found = read_accounts().find(image.user);
        if (!found.error.empty()) {
            throw failure{errc::start_failed, "the image " + quote(spec.image) + " cannot run as its own user " +
                                                  quote(image.user) + ": " + found.error};
        }
        spec.user = found.ids;
        // As with Docker, a number that has no entry gets root's group.
        spec.user.gid = found.name.empty() && !contains(image.user, ":") ? 0 : found.ids.gid;
    }
    if (spec.working_directory.empty()) {
        spec.working_directory = ("/" / std::filesystem::path{image.working_directory}).lexically_normal();
    }
    add_volumes(spec, image.volumes);

    auto env = image.env;
    std::erase_if(env, [](const auto& entry) { return entry.starts_with('=') || !contains(entry, "="); });
    if (!has_variable(env, "PATH")) {
        env.emplace_back("PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
    }
    if (!has_variable(env, "HOSTNAME")) {
        env.push_back("HOSTNAME=" + spec.host_name);
    }
    if (!has_variable(env, "HOME")) {
        const auto home = spec.as_built ? read_accounts().find(std::to_string(spec.user.uid)).home : "";
        env.push_back("HOME=" + (home.empty() ? "/" : home));
    }
    return env;
}

void add_network_files(container_spec& spec) {
    for (const auto& file : {loopback_hosts(spec.host_name), generated_file{"/etc/hostname", spec.host_name + '\n'},
                             generated_file{"/etc/resolv.conf", ""}}) {
        if (std::ranges::count(spec.files, file.path, &generated_file::path) == 0) {
            spec.files.push_back(file);
        }
    }
}

std::string runtime_config(const bundle& container, const platform& machine) {
    json_fields config{{"ociVersion", "1.0.2"},
                       {"hostname", container.spec.host_name},
                       {"root", json_fields{{"path", "root"}, {"readonly", container.spec.hardening.read_only_root}}},
                       {"process", process_entry(container, machine)},
                       {"mounts", all_mounts(container, machine)},
                       {"linux", linux_entry(container, machine)}};
    config["annotations"].emplace_object()[owner_label] = container.identity.owner;
    return boost::json::serialize(config);
}

layer_store::launch make_launch(const bundle& container, const image_record& image, const platform& machine) {
    using driver = cgroup_plan::driver;
    const auto& cgroups = machine.cgroups;
    layer_store::launch plan;
    plan.runtime = {machine.runtime};
    plan.layers = image.layers;
    plan.image_layers = image.image_layers;
    plan.cgroups = cgroups.folders_for(container.identity.name);
    plan.can_pause = cgroups.version == 1 ? cgroups.controllers.contains("freezer") : cgroups.is_up_to_runtime();
    plan.makes_cgroups = cgroups.manager == driver::helper;
    if (plan.makes_cgroups) {
        plan.cgroup_settings = cgroup_settings(container.spec, cgroups);
    }
    if (cgroups.manager == driver::systemd) {
        plan.runtime.emplace_back("--systemd-cgroup");
    } else if (!cgroups.is_up_to_runtime()) {
        plan.runtime.emplace_back(machine.is_crun ? "--cgroup-manager=disabled" : "--rootless=true");
    }
    // An account may have only 200 keyrings. The guest denies the calls that would reach the account's own.
    if (machine.info.rootless) {
        plan.run_options.emplace_back("--no-new-keyring");
    }
    return plan;
}

} // namespace cofferdam::oci
