#include "engine/oci/platform.hpp"

#include "base/background.hpp"
#include "base/text.hpp"
#include "engine/child_process.hpp"
#include "engine/guest_files.hpp"
#include "engine/probe_failure.hpp"
#include "layer_store/layout.hpp"
#include "posix/accounts.hpp"

#include <filesystem>
#include <fstream>
#include <sstream>

#include <sys/sysinfo.h>
#include <unistd.h>

namespace cofferdam::oci {
namespace {

/// A profile stays loaded until the machine restarts, so a changed one needs a new name.
constexpr std::string_view profile_name = "cofferdam-1";
constexpr std::string_view profile_rules = R"( flags=(attach_disconnected,mediate_deleted) {
  capability,
  file,
  network,
  unix,
  signal (receive),
  signal (send) peer=@{profile_name},
  ptrace peer=@{profile_name},
  deny mount,
  deny /proc/* w,
  deny /proc/[^0-9]*/** w,
  deny /proc/{kcore,sysrq-trigger} rwklx,
  deny /sys/** wklx,
  deny /sys/{firmware,kernel/security,devices/virtual/powercap}/** r,
}
)";

/// Returns an empty string for a file that cannot be read.
std::string system_file(const char* path) {
    std::string text;
    std::getline(std::ifstream{path}, text, '\0');
    return text;
}

std::string choose_ids() {
    if (::geteuid() == 0) {
        return "root";
    }
    const auto uid = std::to_string(::geteuid());
    auto account = account_files{system_file("/etc/passwd"), ""}.find(uid).name;
    // An account from a directory service has no entry. newuidmap checks the ranges in any case.
    if (const char* login = std::getenv("USER"); account.empty() && login != nullptr) {
        account = login;
    }
    const auto users = find_subordinate_range(system_file("/etc/subuid"), account, uid);
    const auto groups = find_subordinate_range(system_file("/etc/subgid"), account, uid);
    const bool has_mappers = !find_program("newuidmap").empty() && !find_program("newgidmap").empty();
    return has_mappers && !users.empty() && !groups.empty() ? users + ':' + groups : "own";
}

/// A runtime is not asked for its version: crun makes a mount whenever it starts, which a kill would leave on the host.
bool is_named(const std::string& runtime, std::string_view name) {
    return std::filesystem::path{runtime}.filename().native().starts_with(name);
}

platform read_platform(const std::string& runtime) {
    if (!runtime.empty() && !is_named(runtime, "crun") && !is_named(runtime, "runc")) {
        throw probe_failure{probe_fault::other, "the oci engine takes crun or runc, and not " + quote(runtime)};
    }
    platform found;
    for (const auto& name : runtime.empty() ? std::vector<std::string>{"crun", "runc"} : std::vector{runtime}) {
        found.runtime = found.runtime.empty() ? find_program(name) : found.runtime;
    }
    if (found.runtime.empty()) {
        throw probe_failure{probe_fault::absent,
                            (runtime.empty() ? "neither crun nor runc is" : quote(runtime) + " is not") +
                                " installed. Run 'sudo apt-get install crun', or put a static crun in your PATH."};
    }
    found.is_crun = is_named(found.runtime, "crun");
    found.ids = choose_ids();
    found.cgroups = plan_cgroups("/sys/fs/cgroup", system_file("/proc/self/cgroup"), found.is_crun);
    for (const auto& cpu : layer_store::names_in("/sys/devices/system/cpu")) {
        if (auto folder = "/sys/devices/system/cpu/" + cpu + "/thermal_throttle"; ::access(folder.c_str(), F_OK) == 0) {
            found.thermal_folders.push_back(std::move(folder));
        }
    }

    auto& info = found.info;
    const auto id_map = system_file("/proc/self/uid_map");
    info.version = found.runtime;
    info.architecture = guest_architecture();
    info.storage_driver = "overlay";
    info.rootless = found.ids != "root" || !(id_map.empty() || id_map.ends_with(" 4294967295\n"));
    info.limits_memory = found.cgroups.controllers.contains("memory");
    info.limits_swap = found.cgroups.controllers.contains("swap");
    info.limits_cpu = found.cgroups.controllers.contains("cpu");
    info.limits_pids = found.cgroups.controllers.contains("pids");
    info.filters_system_calls = true;
    info.cgroup_version = found.cgroups.version;
    if (struct sysinfo machine{}; ::sysinfo(&machine) == 0) {
        info.memory_bytes = machine.totalram * machine.mem_unit;
    }
    return found;
}

/// Returns whether the machine has AppArmor, and then has the profile. As with Docker, that needs its parser.
awaitable<bool> load_apparmor_profile(clock::time_point deadline) {
    program parser;
    bool is_loaded = false;
    const std::function<void()> look = [&] {
        if (system_file("/sys/module/apparmor/parameters/enabled").starts_with('Y') &&
            ::access("/sys/kernel/security/apparmor", F_OK) == 0) {
            parser.argv = {find_program("apparmor_parser"), "--replace", "--skip-cache", "--quiet"};
            is_loaded = contains('\n' + system_file("/sys/kernel/security/apparmor/profiles"),
                                 '\n' + std::string{profile_name} + " (enforce)");
        }
    };
    co_await offload(look);
    const bool must_load = !is_loaded && !parser.argv.empty() && !parser.argv.front().empty();
    if (must_load) {
        co_await run_program(parser, deadline, "profile " + std::string{profile_name} + std::string{profile_rules});
    }
    co_return is_loaded || must_load;
}

} // namespace

std::string find_program(const std::string& name) {
    const char* path = std::getenv("PATH");
    // Debian has runc in a folder that an ordinary account's PATH lacks.
    std::istringstream folders{
        contains(name, "/") ? "." : std::string{path != nullptr ? path : "/usr/bin"} + ":/usr/sbin:/sbin"};
    for (std::string folder; std::getline(folders, folder, ':');) {
        std::error_code error;
        const auto file = absolute(std::filesystem::path{folder} / name, error);
        if (!folder.empty() && is_regular_file(file, error) && ::access(file.c_str(), X_OK) == 0) {
            return file;
        }
    }
    return {};
}

std::string find_subordinate_range(const std::string& ranges, const std::string& account, const std::string& uid) {
    std::istringstream lines{ranges};
    std::string best;
    // With fewer ids, a container could not have the default user.
    std::uint64_t most = default_user - 1;
    for (std::string line; std::getline(lines, line);) {
        std::istringstream fields{line};
        std::string owner;
        std::uint64_t first = 0;
        std::uint64_t count = 0;
        char colon = 0;
        if (std::getline(fields, owner, ':') >> first >> colon >> count && (owner == account || owner == uid) &&
            count > most) {
            most = count;
            best = std::to_string(first) + ':' + std::to_string(count);
        }
    }
    return best;
}

awaitable<platform> inspect_platform(std::string runtime, clock::time_point deadline) {
    platform found;
    const std::function<void()> read = [&] { found = read_platform(runtime); };
    co_await offload(read);
    if (!found.info.rootless) {
        const bool is_loaded = co_await load_apparmor_profile(deadline);
        found.apparmor_profile = is_loaded ? profile_name : "";
    }
    co_return found;
}

} // namespace cofferdam::oci
