#include "guest/environment/container_environment.hpp"

#include "filetree/folder.hpp"
#include "guest/environment/hardening.hpp"
#include "guest/environment/mounts.hpp"
#include "guest/environment/sysv_ipc.hpp"
#include "guest/reset_steps.hpp"
#include "guest/sandbox/process_tracker.hpp"
#include "guest/seccomp/allow_list.hpp"
#include "guest/seccomp/seccomp_filter.hpp"
#include "guest/users.hpp"
#include "posix/descriptor_limit.hpp"
#include "posix/paths.hpp"
#include "protocol/paths.hpp"

#include <cerrno>
#include <csignal>

#include <malloc.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

namespace cofferdam::guest {
namespace {

/// Kubernetes mounts some of root's files as writable. They are harmless if commands cannot reach them or write to
/// them, or if commands are root, whose container is never reused. The guest has the file permissions of `command_uid`.
bool is_harmless_mount(const std::string& path, uid_t command_uid) {
    struct stat status{};
    if (::stat(path.c_str(), &status) != 0) {
        return errno == EACCES;
    }
    const auto is_writable = [&] {
        return descriptor{::open(path.c_str(), O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)} || errno != EACCES;
    };
    return !S_ISDIR(status.st_mode) && (command_uid == 0 || (status.st_uid != command_uid && !is_writable()));
}

/// Turns core dumps off, and returns whether they stay off. A command may turn them on where the kernel writes them to
/// a file, which is then in the container. It may not where the kernel passes them to a program of the host.
bool turn_core_dumps_off() {
    const auto pattern = read_short(open_for_reading("/proc/sys/kernel/core_pattern"));
    rlimit limit{};
    ::getrlimit(RLIMIT_CORE, &limit);
    const bool stay_off = pattern.empty() || pattern[0] == '|' || pattern[0] == '@' || limit.rlim_max != RLIM_INFINITY;
    limit = {0, stay_off ? 0 : RLIM_INFINITY};
    ::setrlimit(RLIMIT_CORE, &limit);
    return stay_off;
}

} // namespace

protocol::hello container_environment::set_up(const protocol::setup& setup) {
    protocol::hello hello;
    const auto mountinfo = read_all(open_for_reading("/proc/self/mountinfo"));
    hello.problem = find_missing_hardening(setup, mountinfo);
    // Not being dumpable closes /proc/1 to commands, and to the guest itself. What it needs there is already open.
    if (::prctl(PR_SET_DUMPABLE, 0) != 0 || (setup.allow_list && !install_allow_list(setup.granted_capabilities)) ||
        !install_seccomp_filter(turn_core_dumps_off())) {
        hello.problem = describe_error("cannot protect the guest from commands", errno);
    }
    // A profile that denies signals within the container denies this one too. Any other takes it for a child's exit.
    if (::kill(::getpid(), SIGCHLD) != 0) {
        hello.problem =
            describe_error("a security profile, such as AppArmor's, would keep it from stopping commands", errno);
    }
    hello.boot_id = read_all(open_for_reading("/proc/sys/kernel/random/boot_id"));
    hello.stray_mounts = stray_mounts(mountinfo, setup);
    hello.ids = command_ids(setup);
    commands_are_root_ = hello.ids.uid == 0;
    std::erase_if(hello.stray_mounts, [&](const auto& path) { return is_harmless_mount(path, hello.ids.uid); });
    if (auto files = read_account_files(protocol::hello::max_account_file)) {
        hello.accounts_read = true;
        hello.accounts = *std::move(files);
    }
    if (struct stat status{}; ::stat(std::string{saved_home_file}.c_str(), &status) == 0) {
        hello.has_saved_home = status.st_size > 0;
    }
    // The engine has made the workspace the working directory, even if this user may not enter it.
    if (struct stat status{}; ::fstatat(AT_FDCWD, "", &status, AT_EMPTY_PATH) == 0) {
        hello.workspace_inode = status.st_ino;
    }

    for (const auto& path : setup.read_only_mounts) {
        struct stat status{};
        hello.mount_inodes.push_back(::stat(path.c_str(), &status) == 0 ? std::to_string(status.st_ino) : "");
    }

    for (const auto& path : setup.scratch) {
        // The runtime may copy the mode of the image's folder to the mount.
        ::chmod(path.c_str(), path == "/tmp" || path == "/var/tmp" ? 01777 : 0755);
        scratch_.emplace_back(path);
    }
    // In a pod this folder is the guest's own, and the commands of other users need it too.
    ::chmod("/dev/shm", 01777);
    for (const char* path : {"/dev/shm", "/dev/mqueue"}) {
        if (::access(path, F_OK) == 0) {
            scratch_.emplace_back(path);
        }
    }
    max_processes_ = setup.max_processes;
    hello.missing = cgroup_.find_missing_limits();
    hello.oom_ends_container = cgroup_.kills_all_on_oom();
    raise_descriptor_limit();
    original_settings_ = read_process_settings();
    // On a Docker network, the engine's name server listens inside the container.
    expected_listeners_ = number_after(read_short(sockstat_), "TCP: inuse").value_or(0);
    expected_listeners_ += (setup.api_bridge ? 1 : 0) + (setup.proxy ? 1 : 0);
    return hello;
}

void container_environment::kill_processes() {
    ::kill(-1, SIGKILL);
}

std::unique_ptr<process_tracker> container_environment::make_process_tracker() {
    return std::make_unique<process_tracker>();
}

void container_environment::prefer_new_children_for_oom_kill(bool enabled) {
    write_all(oom_score_.get(), enabled ? "1000" : original_oom_score_);
}

void container_environment::protect_guest() {
    if (commands_are_root_) {
        prefer_new_children_for_oom_kill(false);
    }
}

bool container_environment::near_process_limit(std::uint64_t margin) {
    // The limit also counts the pod's pause process, which is in another cgroup.
    return max_processes_ != 0 && cgroup_.process_count() + 1 + margin >= max_processes_;
}

void container_environment::reset_peak_memory() {
    static_cast<void>(::malloc_trim(256UL << 10U));
    write_all(peak_memory_reset_.get(), "5");
    cgroup_.begin_peak_estimate();
}

bool container_environment::scratch_is_full() {
    return std::ranges::any_of(scratch_, &scratch_mount::is_full);
}

void container_environment::wipe() {
    if (step_enabled("wipe-files")) {
        for (const auto& mount : scratch_) {
            mount.wipe();
        }
    }
    if (step_enabled("wipe-ipc")) {
        remove_sysv_ipc();
    }
}

std::string container_environment::reset(const own_resources& own) {
    if (commands_are_root_) {
        return "root can change more than a reset can verify";
    }
    if (!find_leftovers().empty()) {
        wipe();
        if (auto leftovers = find_leftovers(); !leftovers.empty() && step_enabled("verify-wipe")) {
            return leftovers;
        }
    }
    if (step_enabled("reset-times")) {
        for (auto& mount : scratch_) {
            mount.reset_times();
        }
    }
    if (step_enabled("verify-priorities") &&
        (read_process_settings() != original_settings_ || read_short(autogroup_) != original_autogroup_)) {
        return "the guest's limits or priorities changed";
    }
    return step_enabled("verify-tcp") && connections_linger(own.tunnel_connections) ? "TCP connections linger" : "";
}

std::string container_environment::find_leftovers() {
    for (auto& mount : scratch_) {
        if (!mount.is_unchanged()) {
            return mount.path() + " is not as it was";
        }
    }
    return sysv_ipc_in_use() ? "System V IPC objects remain" : "";
}

bool container_environment::tcp_sockets_remain() const {
    const auto sockets = read_short(sockstat_);
    return number_after(sockets, "tw") > 0U || number_after(sockets, "TCP: inuse") > expected_listeners_ ||
           number_after(read_short(sockstat6_), "TCP6: inuse") > 0U;
}

/// A socket in TIME_WAIT blocks its port for the next command. The tunnel's connections are exempt.
bool container_environment::connections_linger(std::uint64_t tunnel_connections) {
    const bool sockets_remain = tcp_sockets_remain();
    // The table of sockets takes milliseconds to read. So the guest instead checks whether any connection other
    // than the tunnel's has been made since there were last no sockets.
    const auto endpoints =
        expected_listeners_ > 0 ? count_tcp_endpoints() - (2 * tunnel_connections) : known_endpoints_ + 1;
    known_endpoints_ = sockets_remain ? known_endpoints_ : endpoints;
    return known_endpoints_ != endpoints;
}

/// Counts the endpoints of all TCP connections so far. A connection on the loopback has two.
std::uint64_t container_environment::count_tcp_endpoints() const {
    // The last "Tcp: " line has the values of RtoAlgorithm, RtoMin, RtoMax, MaxConn, ActiveOpens, PassiveOpens,
    // AttemptFails and so on.
    const auto text = read_all(snmp_);
    const auto fields = split(std::string_view{text}.substr(std::min(text.rfind("Tcp: "), text.size())), ' ');
    const auto field = [&](std::size_t index) {
        return index < fields.size() ? leading_number(fields[index]).value_or(0) : 0;
    };
    return field(5) + field(6) - field(7);
}

bool is_in_own_container() {
    // The mount table is used because gVisor does not report a read-only mount through statvfs.
    return ::getpid() == 1 && within(link_target(AT_FDCWD, "/proc/self/exe"), guest_folder) &&
           is_read_only_mount(read_all(open_for_reading("/proc/self/mountinfo")), std::string{guest_folder});
}

std::unique_ptr<environment> make_container_environment() {
    return std::make_unique<container_environment>();
}

} // namespace cofferdam::guest
