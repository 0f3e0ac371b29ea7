// Clean isolation. docs/reference/clean.md lists all that a command can leave, and what becomes of it.

#include "filetree/folder.hpp"
#include "guest/environment/container_environment.hpp"
#include "guest/environment/hardening.hpp"
#include "guest/environment/mounts.hpp"
#include "guest/environment/sysv_ipc.hpp"
#include "guest/reset_steps.hpp"
#include "guest/sandbox/process_tracker.hpp"
#include "guest/seccomp/seccomp_filter.hpp"
#include "guest/users.hpp"
#include "guest/workspace/kept_copy.hpp"
#include "posix/paths.hpp"

#include <algorithm>
#include <csignal>
#include <set>

#include <grp.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

namespace cofferdam::guest {
namespace {

/// Gives the guest the file permissions of `user` and no others, for good. So whatever it reads or deletes of a
/// command's, it does with that command's rights, and the pipes that it makes belong to the command.
bool take_file_permissions_of(const user_ids& user) {
    if (::setgroups(user.groups.size(), user.groups.data()) != 0) {
        return false;
    }
    ::setfsgid(user.gid);
    ::setfsuid(user.uid);
    // These calls report no failure, and return the present id.
    return std::cmp_equal(::setfsgid(user.gid), user.gid) && std::cmp_equal(::setfsuid(user.uid), user.uid);
}

/// Returns a place below /dev, /proc or /sys where the calling process could keep data, or an empty string. Writable
/// mounts elsewhere are the `stray_mounts` of the guest's hello.
std::string find_unwiped_place() {
    const auto mountinfo = read_all(open_for_reading("/proc/self/mountinfo"));
    auto paths = writable_mounts(mountinfo);
    for (const auto& entry : list_folder(open_for_reading("/dev")).value_or(std::vector<folder_entry>{})) {
        paths.push_back("/dev/" + entry.name);
    }
    for (const auto& path : paths) {
        const bool is_wiped = path == "/dev/shm" || path == "/dev/mqueue";
        struct stat status{};
        if (is_wiped || !(within(path, "/dev") || within(path, "/proc") || within(path, "/sys")) ||
            ::lstat(path.c_str(), &status) != 0) {
            continue;
        }
        const bool holds_data = S_ISDIR(status.st_mode) || S_ISREG(status.st_mode) || S_ISBLK(status.st_mode);
        // An owner can set a file's times and mode, but not on a read-only mount such as the direct channel's.
        const bool may_change = status.st_uid == ::getuid() && !is_read_only_mount(mountinfo, path);
        if (may_change || (holds_data && ::access(path.c_str(), W_OK) == 0)) {
            return path;
        }
    }
    return {};
}

/// Changes the calling process to `user`. Returns what would be wrong with a command that did so, or an empty string.
std::string check_as_command(const user_ids& user) {
    if (!become_user(user)) {
        return describe_error("the guest cannot change to the user " + user.text(), errno);
    }
    if (!has_only_capabilities(0)) {
        return "a command would keep the guest's capabilities";
    }
    const auto place = find_unwiped_place();
    return place.empty() ? "" : "commands could write to " + place + ", which no reset wipes";
}

/// Tries with a child what the guest will do with every command. Returns what does not work, or an empty string.
std::string try_command_user(const user_ids& user) {
    auto report = make_pipe();
    const pid_t pid = ::fork();
    if (pid == 0) {
        write_all(report.write.get(), check_as_command(user) + '\n');
        ::sleep(5);
        ::_exit(0);
    }
    report.write.close();
    std::string problem(1024, '\0');
    const auto size = pid < 0 ? -1 : ::read(report.read.get(), problem.data(), problem.size());
    problem = size > 0 ? problem.substr(0, static_cast<std::size_t>(size) - 1) : "the guest cannot start a process";
    if (pid > 0 && ::kill(pid, SIGKILL) != 0) {
        return describe_error("the guest cannot kill a command", errno);
    }
    ::waitpid(pid, nullptr, 0);
    return problem;
}

/// A container that serves any tenant. Its guest is root, and its commands have another user and no capabilities.
class clean_environment final : public container_environment {
public:
    protocol::hello set_up(const protocol::setup& setup) override {
        user_ = setup.command_user;
        on_direct_channel_ = !setup.direct_channel_path.empty();
        // This changes the user for a moment, which would undo the next step.
        if (setup.keeps_workspace) {
            kept_.emplace(setup.workspace);
        }
        auto problem = separate_from_commands(setup);
        auto hello = container_environment::set_up(setup);
        if (setup.workspace_writable) {
            ::chmod(setup.workspace.c_str(), 0755);
        }
        if (setup.workspace_writable && !kept_) {
            workspace_.emplace(setup.workspace);
        }
        if (problem.empty() && step_enabled("deny-calls") && !install_clean_filter()) {
            problem = describe_error("the guest cannot filter system calls", errno);
        }
        if (!problem.empty()) {
            hello.problem = "clean isolation is not possible here: " + problem;
        }
        return hello;
    }

    /// A sandbox's commands would need the guest's user.
    std::unique_ptr<process_tracker> make_process_tracker() override { return nullptr; }

    void on_job_start(protocol::file_verb verb) override {
        if (!kept_) {
            return;
        }
        // The kernel may have closed a file of the last run only after the reset.
        if (std::exchange(is_reset_, false) && kept_->has_changed()) {
            ::_exit(1);
        }
        verb == protocol::file_verb::receive_changes ? kept_->unseal() : kept_->seal();
    }

    bool workspace_is_intact() override { return kept_ && kept_->is_watched() && !kept_->has_changed(); }

    void wipe() override {
        // Only the owner may remove a System V object, which goes by the effective user id.
        const bool changes_user = sysv_ipc_in_use() && ::seteuid(user_.uid) == 0;
        container_environment::wipe();
        if (changes_user &&
            (::seteuid(0) != 0 || !take_file_permissions_of(user_) || ::prctl(PR_SET_DUMPABLE, 0) != 0)) {
            ::_exit(1);
        }
    }

    std::string reset(const own_resources& own) override {
        if (workspace_ && step_enabled("wipe-workspace")) {
            workspace_->wipe();
            if (!workspace_->is_unchanged()) {
                return "the workspace is not as it was";
            }
            workspace_->reset_times();
        }
        if (step_enabled("verify-unix-sockets") && foreign_unix_sockets_remain(own.unix_sockets)) {
            return "Unix sockets remain";
        }
        if (kept_ && !kept_->is_verified()) {
            return "the copy of the workspace may have changed";
        }
        is_reset_ = true;
        auto difference = container_environment::reset(own);
        if (difference.empty() && step_enabled("verify-kernel-memory") && kernel_memory_has_grown(own.memory_limit)) {
            return "the kernel keeps too much memory for it";
        }
        return difference;
    }

    void on_helpers_started() override { original_kernel_memory_ = kernel_memory(); }

private:
    /// The kernel's cache of the paths that a run has looked up stays charged to the container. A later run that needs
    /// the memory would pay the time to reclaim it, or be killed before it is free.
    [[nodiscard]] bool kernel_memory_has_grown(std::uint64_t memory_limit) const {
        const auto for_copy = kept_ ? kept_->entries() * protocol::memory_per_entry : 0;
        const auto most =
            original_kernel_memory_ + for_copy + std::clamp<std::uint64_t>(memory_limit / 32, 2UL << 20U, 16UL << 20U);
        // The kernel takes a moment to free what belonged to the run's processes and files.
        for (int waits = 0; kernel_memory() > most; ++waits) {
            if (waits == 12) {
                return true;
            }
            ::usleep(5000);
        }
        return false;
    }

    /// The tunnel's connections count too, because a command chooses the port of its own end.
    bool connections_linger(std::uint64_t /*tunnel_connections*/) override { return tcp_sockets_remain(); }

    /// Returns what keeps the guest from running commands as another user, or an empty string.
    [[nodiscard]] std::string separate_from_commands(const protocol::setup& setup) const {
        if (::geteuid() != 0 || !setup.separate_user) {
            return "the container was not started as root";
        }
        if (user_.uid == 0) {
            return "the commands' user is root";
        }
        // Podman gives the mounts to the container's user. The deepest comes first, while root can still reach it.
        std::set<std::string, std::greater<>> folders(setup.scratch.begin(), setup.scratch.end());
        folders.insert(setup.workspace);
        for (const auto& path : folders) {
            std::ignore = ::chown(path.c_str(), user_.uid, user_.gid);
        }
        if (!take_file_permissions_of(user_)) {
            return "the guest cannot change to the user " + user_.text();
        }
        return try_command_user(user_);
    }

    /// Sockets that were sent to each other outlive their processes until the kernel collects them. They keep their
    /// names, and every other descriptor that was sent to them.
    [[nodiscard]] bool foreign_unix_sockets_remain(const std::vector<std::uint64_t>& own_sockets) const {
        const auto table = read_all(unix_sockets_);
        const auto channel = inode_of(STDIN_FILENO);
        const auto rows = split(table, '\n');
        std::size_t foreign = 0;
        bool lists_channel = false;
        // The first row is a heading, and the last is empty. A socket's name can add rows, but cannot hide its own.
        for (std::size_t row = 1; row + 1 < rows.size(); ++row) {
            auto columns = split(rows[row], ' ');
            std::erase(columns, "");
            const auto inode = columns.size() > 6 ? leading_number(columns[6]).value_or(0) : 0;
            lists_channel = lists_channel || inode == channel;
            if (std::ranges::count(own_sockets, inode) == 0) {
                ++foreign;
            }
        }
        // Both ends of the direct channel belong to the container's network namespace.
        return table.empty() || foreign > (lists_channel && on_direct_channel_ ? 2 : 0);
    }

    user_ids user_;
    bool on_direct_channel_ = false;
    std::uint64_t original_kernel_memory_ = 0;
    std::optional<scratch_mount> workspace_; ///< The folder for copies of workspaces. A quiesce must leave it alone.
    std::optional<kept_copy> kept_;          ///< Set in place of that if the copy stays from run to run.
    bool is_reset_ = false;
    descriptor unix_sockets_ = open_for_reading("/proc/net/unix");
};

} // namespace

std::unique_ptr<environment> make_clean_environment() {
    return std::make_unique<clean_environment>();
}

} // namespace cofferdam::guest
