#pragma once

#include "posix/paths.hpp"

#include <cofferdam/request.hpp>

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace cofferdam {

/// The user and the group that commands run as, unless the workspace has another owner than root.
inline constexpr std::uint32_t default_user = 1000;

/// A folder of the host, and who it was when it was looked at: a path may come to name another folder.
struct host_folder {
    std::string path;
    std::uint64_t device = 0;
    std::uint64_t inode = 0;
    std::uint32_t uid = 0;
    std::uint32_t gid = 0;
    auto operator<=>(const host_folder&) const = default;
};

/// Everything about a container but its name. The hardening is here, and engines only translate it.
struct container_spec {
    std::string image;
    std::string runtime;
    std::vector<std::string> command; ///< In place of the image's entry point.
    std::vector<std::string> env;
    std::uint32_t uid = default_user;
    std::uint32_t gid = default_user;

    std::vector<std::string> dropped_capabilities{"ALL"};
    std::vector<std::string> security_options{"no-new-privileges"};
    bool read_only_root = true;
    std::string network = "none";
    std::string host_address; ///< On that network, for `host.docker.internal`. The engine sets it.
    bool api_bridge = false;  ///< The guest listens for these.
    bool proxy = false;

    std::optional<std::uint64_t> memory; ///< Also the limit of memory and swap together.
    std::optional<std::uint64_t> nano_cpus;
    std::optional<std::uint64_t> pids;

    std::vector<std::string> scratch; ///< In-memory folders.
    std::uint64_t scratch_size = 0;
    bool scratch_executable = false;

    std::optional<host_folder> workspace;
    bool workspace_read_only = false;
    bool workspace_copied = false; ///< The container has a writable folder of its own there, for a copy.
    std::string workspace_mount;   ///< Also the working directory.
    std::string channel;           ///< The host's path of a socket for the guest, mounted read-only at `channel_mount`.
    bool guest_writable = false;   ///< Only while the guest is being installed.

    auto operator<=>(const container_spec&) const = default;

    [[nodiscard]] std::string user() const;

    /// How large a copied workspace may grow where it is kept in memory, or 0 for no limit. It is less than `memory`,
    /// so that a command that fills it gets ENOSPC, and the process that sends the changes back can still run.
    [[nodiscard]] std::uint64_t workspace_copy_size() const;
};

inline constexpr std::string_view channel_mount = "/dev/cofferdam";
inline constexpr std::string_view home_folder = "/home/agent";
inline constexpr std::string_view cache_folder = "/home/agent/.cache";

container_spec make_spec(const request::settings& asked, std::optional<host_folder> workspace);

} // namespace cofferdam
