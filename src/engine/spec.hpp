#pragma once

#include "posix/accounts.hpp"
#include "posix/paths.hpp"
#include "protocol/paths.hpp"
#include "protocol/python_setup.hpp"

#include <cofferdam/request.hpp>

#include <chrono>
#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

namespace cofferdam {

/// The user and group id that commands run as, unless the request names a user, or the workspace has an owner
/// other than root.
inline constexpr std::uint32_t default_user = 1000;

/// The most processes that Linux can have. As a pids limit, it stands for none.
inline constexpr std::uint64_t max_linux_pids = 4UL << 20U;

/// A folder of the host, with the identity that it had when it was looked up. A path may later name another folder.
struct host_folder {
    std::string path;
    std::uint64_t device = 0;
    std::uint64_t inode = 0;
    std::uint32_t uid = 0;
    std::uint32_t gid = 0;
    std::chrono::steady_clock::time_point looked_up_at = {}; ///< No part of the comparison.

    [[nodiscard]] auto identity() const { return std::tie(path, device, inode, uid, gid); }
    auto operator<=>(const host_folder& other) const { return identity() <=> other.identity(); }
    bool operator==(const host_folder& other) const { return identity() == other.identity(); }

    /// Returns the owner's ids, with `default_user` in place of root's user or group, which are never chosen unasked.
    [[nodiscard]] user_ids unprivileged_owner() const {
        return {uid != 0 ? uid : default_user, uid != 0 && gid != 0 ? gid : default_user};
    }
};

/// The protections that differ between containers. The guest checks them from inside, and refuses to serve without.
///
/// The others are constant, and an engine asks for each one that it has a setting for:
/// - all capabilities are dropped, except for `container_spec::capabilities`, and system calls are filtered;
/// - the IPC and cgroup namespaces are private, and in-memory folders are `nosuid` and `nodev`;
/// - there is no output log, health check or init process, so the guest is PID 1;
/// - the engine adds no credentials, variables or name server.
struct container_hardening {
    bool non_root = true;          ///< The container may not run as root.
    bool no_new_privileges = true; ///< Executing a program, such as a setuid one, grants no privileges.
    bool read_only_root = true;    ///< The root file system is read-only, and the engine adds no writable folder.

    auto operator<=>(const container_hardening&) const = default;
};

/// A Linux capability.
struct capability {
    std::string_view name; ///< As engines spell it, without "CAP_".
    unsigned number;

    auto operator<=>(const capability&) const = default;
};

/// A small file that the container sees, read-only, in place of the image's.
struct generated_file {
    std::string path;
    std::string content;
    std::string host_path = {}; ///< A copy on this machine, for an engine that mounts local paths.

    auto operator<=>(const generated_file&) const = default;
};

/// Describes everything about a container except its name. Engines only translate it.
struct container_spec {
    std::string image;
    std::string runtime;              ///< The engine's name for the container runtime, or empty for its default.
    std::vector<std::string> command; ///< Replaces the image's entry point.
    std::string working_directory;    ///< If it is empty, the image's applies.
    std::string host_name;            ///< If it is empty, the engine chooses one. The starter sets it, and `files`.
    std::vector<generated_file> files;

    // These go to the guest and not to the engine, which would show them and keep them in a snapshot. See the members
    // of `protocol::setup` with the same names.
    bool as_built = false;
    std::vector<std::string> env;
    std::vector<std::string> thread_env;
    std::vector<std::string> unbuffered_env;

    std::string requested_user; ///< The request's `user`. Only a guest can look it up, so `user` starts as a guess.
    user_ids user{default_user, default_user};
    bool uses_image_user = false; ///< Whether the engine takes the user from the image. `user` then guesses root.
    std::vector<capability> capabilities;
    container_hardening hardening;
    bool separate_guest_user = false; ///< Whether the guest is root, and only the commands have `user`.

    std::optional<protocol::python_setup> python; ///< Set if the guest keeps a template interpreter from its start.

    std::string network = "none";
    std::string host_address; ///< The host's address on `network`, for `host.docker.internal`. The engine sets it.
    bool api_bridge = false;  ///< Whether the guest listens for connections to the API bridge.
    bool proxy = false;       ///< Whether the guest listens for connections to the proxy.

    std::optional<std::uint64_t> memory; ///< The limit in bytes for memory, and also for memory and swap together.
    bool limits_swap = true;             ///< If not, `memory` is the limit for memory alone.
    std::optional<std::uint64_t> nano_cpus;
    std::optional<std::uint64_t> pids;

    std::vector<std::string> scratch; ///< The paths of the writable in-memory folders.
    std::uint64_t scratch_size = 0;   ///< The size limit of each of those, in bytes.
    bool scratch_executable = false;

    std::optional<host_folder> workspace; ///< Its path is empty if `workspace_per_run`.
    bool workspace_read_only = false;
    bool workspace_copied = false; ///< Whether the container gets a writable folder for a copy, in place of a mount.
    std::string workspace_mount;   ///< The workspace's path in the container.
    std::map<std::string, host_folder>
        mounts;                  ///< The folders that are mounted read-only, by their paths in the container.
    std::string channel_socket;  ///< If set, the host's socket that is mounted read-only at `channel_mount`.
    bool guest_writable = false; ///< Whether `guest_folder` is writable. It is only while the guest is installed.

    /// Whether SELinux closes the host's files to the container, unless their owner has labelled them for that.
    bool host_files_need_labels = false;

    auto operator<=>(const container_spec&) const = default;

    /// Sets `user`, and the hardening and capabilities that go with it.
    void run_as(user_ids ids);

    /// Makes the container one for clean isolation, which holds nothing that belongs to one tenant.
    void share_between_tenants();

    /// Suits the spec to an engine whose containers have other ids than the host. Those cannot mount a workspace.
    void adapt_to_shifted_ids();

    /// Returns whether the container has an empty folder into which each run copies a workspace of its own.
    [[nodiscard]] bool workspace_per_run() const { return workspace && workspace->path.empty(); }

    /// Returns whether it serves any tenant, and keeps its copy of one read-only workspace from run to run.
    [[nodiscard]] bool keeps_workspace() const { return separate_guest_user && workspace && !workspace_per_run(); }

    /// Returns the ids that the engine starts the guest with.
    [[nodiscard]] user_ids guest_user() const { return separate_guest_user ? user_ids{} : user; }

    /// Returns whether the request or the image chooses the user, and not the library.
    [[nodiscard]] bool has_chosen_user() const { return as_built || !requested_user.empty(); }

    /// Returns how large a copied workspace may grow where it is held in memory, or 0 for no limit.
    ///
    /// The size is less than `memory`, so that a command that fills the workspace gets ENOSPC, and the process that
    /// sends the changes back can still run.
    [[nodiscard]] std::uint64_t workspace_copy_size() const;
};

/// Where a container sees the socket of the direct channel.
inline constexpr std::string_view channel_mount = "/dev/cofferdam";
inline constexpr std::string_view cache_folder = "/home/agent/.cache";

/// With this setting at 0, no socket stays in TIME_WAIT, which under clean isolation would cost the container.
inline constexpr std::string_view time_wait_limit = "net.ipv4.tcp_max_tw_buckets";

/// Returns the /etc/hosts for a container with no network.
generated_file loopback_hosts(const std::string& host_name);

/// Derives a container's settings from a request's. No other code does that.
container_spec make_spec(const request::settings& settings, std::optional<host_folder> workspace);

} // namespace cofferdam
