#include "guest/environment/cgroup.hpp"
#include "guest/environment/environment.hpp"
#include "guest/environment/mounts.hpp"
#include "guest/environment/scratch.hpp"
#include "guest/environment/sysv_ipc.hpp"
#include "guest/sandbox/process_tracker.hpp"
#include "guest/seccomp/seccomp_filter.hpp"

#include <cerrno>
#include <csignal>

#include <fcntl.h>
#include <malloc.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace cofferdam::guest {
namespace {

class container_domain final : public domain {
public:
    protocol::hello open(const protocol::setup& setup) override {
        protocol::hello hello;
        // This closes /proc/1 to commands, and to the guest itself: what it needs there is already open.
        if (::prctl(PR_SET_DUMPABLE, 0) != 0 || !install_shield()) {
            hello.problem = describe("cannot shield the guest from commands", errno);
        } else if (::getuid() == 0) {
            hello.problem = "the container runs as root";
        }
        hello.boot_id = read_all(open_for_reading("/proc/sys/kernel/random/boot_id"));
        hello.stray_mounts = stray_mounts(read_all(open_for_reading("/proc/self/mountinfo")), setup);
        // Kubernetes mounts some files of root's so.
        std::erase_if(hello.stray_mounts, [](const std::string& path) {
            struct stat status{};
            return ::stat(path.c_str(), &status) != 0
                       ? errno == EACCES
                       : !S_ISDIR(status.st_mode) && status.st_uid != ::getuid() && ::access(path.c_str(), W_OK) != 0;
        });
        // The engine has entered the workspace, even one that this user may not enter.
        if (struct stat status{}; ::fstatat(AT_FDCWD, "", &status, AT_EMPTY_PATH) == 0) {
            hello.workspace_inode = status.st_ino;
        }

        for (const auto& path : setup.scratch) {
            // The runtime may copy the mode of the image's folder to the mount.
            ::chmod(path.c_str(), path == "/tmp" ? 01777 : 0755);
            scratch_.emplace_back(path);
        }
        for (const char* path : {"/dev/shm", "/dev/mqueue"}) {
            if (::access(path, F_OK) == 0) {
                scratch_.emplace_back(path);
            }
        }
        settings_ = read_process_settings();
        // On a Docker network, the engine's name server listens in here.
        listeners_ = number_after(read_short(sockets_), "TCP: inuse").value_or(0);
        listeners_ += (setup.api_bridge ? 1 : 0) + (setup.proxy ? 1 : 0);
        return hello;
    }

    void kill_processes() override { ::kill(-1, SIGKILL); }

    std::unique_ptr<process_tracker> make_roster() override { return std::make_unique<process_tracker>(); }

    void offer_to_oom_killer(bool on) override { write_all(oom_score_.get(), on ? "1000" : own_oom_score_); }
    void forget_own_memory() override {
        static_cast<void>(::malloc_trim(256UL << 10U));
        write_all(peak_memory_reset_.get(), "5");
    }
    usage_counters counters() override { return cgroup_.counters(); }
    std::uint64_t memory_in_use() override { return cgroup_.memory_in_use(); }

    void wipe() override {
        for (const auto& mount : scratch_) {
            mount.wipe();
        }
        remove_sysv_ipc();
    }

    std::string find_difference(std::uint64_t tunnelled) override {
        for (const auto& mount : scratch_) {
            if (!mount.as_new()) {
                return mount.path() + " is not as it was";
            }
        }
        if (sysv_ipc_in_use()) {
            return "System V IPC objects remain";
        }
        if (read_process_settings() != settings_) {
            return "the guest's limits or priorities changed";
        }
        return connections_linger(tunnelled) ? "TCP connections linger" : "";
    }

private:
    /// A closed connection keeps its port for a minute, and the next command might want it; but not the tunnel's.
    bool connections_linger(std::uint64_t tunnelled) {
        const auto sockets = read_short(sockets_);
        const bool some = number_after(sockets, "tw") > 0U || number_after(sockets, "TCP: inuse") > listeners_ ||
                          number_after(read_short(sockets6_), "TCP6: inuse") > 0U;
        // The table of sockets takes milliseconds to read, and so the connections are counted instead.
        const auto others = listeners_ > 0 ? connection_ends() - (2 * tunnelled) : other_ends_ + 1;
        other_ends_ = some ? other_ends_ : others;
        return other_ends_ != others;
    }

    /// Of all TCP connections so far. One on the loopback has two.
    [[nodiscard]] std::uint64_t connection_ends() const {
        // The second such line is "Tcp: RtoAlgorithm RtoMin RtoMax MaxConn ActiveOpens PassiveOpens AttemptFails ...".
        const auto text = read_all(counters_);
        const auto fields = split(std::string_view{text}.substr(std::min(text.rfind("Tcp: "), text.size())), ' ');
        const auto field = [&](std::size_t at) {
            return at < fields.size() ? leading_number(fields[at]).value_or(0) : 0;
        };
        return field(5) + field(6) - field(7);
    }

    descriptor oom_score_{::open("/proc/self/oom_score_adj", O_RDWR | O_CLOEXEC)};
    std::string own_oom_score_ = read_all(oom_score_);
    descriptor peak_memory_reset_{::open("/proc/self/clear_refs", O_WRONLY | O_CLOEXEC)};
    descriptor sockets_ = open_for_reading("/proc/net/sockstat");
    descriptor sockets6_ = open_for_reading("/proc/net/sockstat6");
    descriptor counters_ = open_for_reading("/proc/net/snmp");
    std::uint64_t listeners_ = 0;
    std::uint64_t other_ends_ = 0; ///< Those that were not the tunnel's, at the last look.
    cgroup cgroup_;
    std::vector<scratch_mount> scratch_;
    process_settings settings_{};
};

} // namespace

std::unique_ptr<domain> claim_container() {
    // gVisor does not tell that through statvfs.
    if (::getpid() != 1 || !has_read_only_root(read_all(open_for_reading("/proc/self/mountinfo")))) {
        return nullptr;
    }
    return std::make_unique<container_domain>();
}

} // namespace cofferdam::guest
