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
};

/// What the guest is in charge of, and so what it may kill and delete.
class domain {
public:
    virtual ~domain() = default;

    /// Readies the domain and enters the workspace.
    virtual protocol::hello open(const protocol::setup& setup) = 0;

    /// Sends SIGKILL to the command's processes. The caller reaps and repeats until it has no children.
    virtual void kill_processes() = 0;

    /// For telling commands that run side by side apart. Null where other processes than theirs can be seen.
    virtual std::unique_ptr<process_tracker> make_roster() = 0;

    /// While on, new processes inherit the place of the kernel's first choice when memory runs out.
    virtual void offer_to_oom_killer(bool /*on*/) {}
    /// A child's peak memory starts at the guest's own peak, so that must not hold an earlier command's buffers.
    virtual void forget_own_memory() {}
    virtual usage_counters counters() { return {}; }
    /// Memory that the kernel cannot reclaim, of all the processes together; 0 if unknown.
    virtual std::uint64_t memory_in_use() { return 0; }

    /// Removes what a command left in folders and IPC tables.
    virtual void wipe() {}
    /// The first way in which the domain differs from a new one; empty if it does not.
    /// `tunnelled` counts the connections that the guest has ever accepted.
    virtual std::string find_difference(std::uint64_t tunnelled) = 0;
};

/// Kills every process and wipes whole mounts. So it exists only for PID 1 on a read-only root, and is null otherwise.
std::unique_ptr<domain> claim_container();

/// Signals the guest's own children, and deletes only the folder that it made.
std::unique_ptr<domain> make_host_domain();

} // namespace cofferdam::guest
