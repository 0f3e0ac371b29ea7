#pragma once

#include "guest/posix.hpp"
#include "protocol/messages.hpp"

#include <memory>

namespace cofferdam::guest {

class process_tracker;

/// Running totals of the container's cgroup.
struct usage_counters {
    std::uint64_t oom_kills = 0;
    std::uint64_t cpu_us = 0;
    std::uint64_t refused_forks = 0; ///< The processes and threads that the pids limit has kept from starting.
    std::uint64_t peak_charge = 0;   ///< The most memory ever charged to the cgroup, with the file cache. Only in v2.
};

/// What the guest itself has open, which a reset must not take for something that a job has left.
struct own_resources {
    std::uint64_t tunnel_connections = 0;    ///< How many connections the tunnel has ever accepted.
    std::vector<std::uint64_t> unix_sockets; ///< The inodes of the sockets that lead to the guest's helpers.
    std::uint64_t memory_limit = UINT64_MAX; ///< That of the last job.
};

/// Where the guest runs: in a container, or on the host. This decides what the guest may kill and delete.
class environment {
public:
    virtual ~environment() = default;

    /// Prepares the environment and enters the workspace.
    virtual protocol::hello set_up(const protocol::setup& setup) = 0;

    /// Sends SIGKILL to the processes of all jobs. The caller reaps, and repeats this until it has no children.
    virtual void kill_processes() = 0;

    /// Makes the tracker that tells the processes of concurrent jobs apart. Returns null where the guest can also see
    /// unrelated processes.
    virtual std::unique_ptr<process_tracker> make_process_tracker() = 0;

    /// Processes that start while this is enabled are the kernel's first choice to kill when memory runs out.
    virtual void prefer_new_children_for_oom_kill(bool /*enabled*/) {}
    /// Undoes what a root command can change from outside: how likely the kernel is to kill the guest for memory.
    virtual void protect_guest() {}
    /// Whether at most `margin` more processes can start, where the guest enforces the limit of pids itself. The kernel
    /// then counts no `refused_forks`.
    virtual bool near_process_limit(std::uint64_t /*margin*/) { return false; }
    /// Releases free memory and resets the guest's peak. A child's peak memory starts at the guest's, so that must not
    /// include the buffers of an earlier job.
    virtual void reset_peak_memory() {}
    virtual usage_counters counters() { return {}; }
    /// Returns the CPU time that all processes but the guest have ever used, or 0 if that is unknown.
    std::uint64_t commands_cpu_us() {
        const auto own_us = guest_cpu_us();
        const auto total_us = counters().cpu_us;
        return total_us - std::min(total_us, own_us);
    }
    /// Whether the kernel holds the buffers of TCP and UDP sockets to the memory limit.
    virtual bool counts_socket_buffers() { return true; }
    /// Whether a scratch folder has no room left.
    virtual bool scratch_is_full() { return false; }
    /// Whether the guest is PID 1 of a container, so that every process which it can see is a job's.
    [[nodiscard]] virtual bool is_container() const { return false; }
    /// Returns the memory of all processes together that the kernel cannot reclaim, or 0 if that is unknown.
    virtual std::uint64_t memory_in_use() { return 0; }
    /// Returns the part of that which is in no file, or 0 if that is unknown.
    virtual std::uint64_t anonymous_memory() { return 0; }
    /// Returns the peak of `memory_in_use` since `before` was read, if the kernel has a record of that, or else 0.
    virtual std::uint64_t peak_memory_since(const usage_counters& /*before*/) { return 0; }

    /// Call before each job starts.
    virtual void on_job_start(protocol::file_verb /*verb*/) {}
    /// Whether the environment keeps a copy of the workspace, and knows that no command has changed it.
    virtual bool workspace_is_intact() { return false; }

    /// Removes what jobs have left in the scratch folders and the IPC tables.
    virtual void wipe() {}
    /// Makes the environment as new, once no process of a job is left. Returns the first way in which it still differs,
    /// or an empty string.
    virtual std::string reset(const own_resources& own) = 0;
    /// Notes the state that a reset has to return to, once the guest's helpers have started.
    virtual void on_helpers_started() {}
};

/// Whether the guest is PID 1, and runs from the read-only mount at `guest_folder`, as it does in a container that the
/// library has started. Only there may it use the next two environments, which kill every process and wipe whole
/// mounts.
bool is_in_own_container();

/// Returns the environment of a container whose guest has the commands' user.
std::unique_ptr<environment> make_container_environment();

/// Returns the environment of a container for clean isolation, whose guest is root.
std::unique_ptr<environment> make_clean_environment();

/// Returns the unsandboxed environment, which signals only the guest's children, and deletes only the folder it made.
std::unique_ptr<environment> make_host_environment();

} // namespace cofferdam::guest
