#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cofferdam {

/// In the result, and on stderr, of every run that happens outside a container.
inline constexpr std::string_view unsandboxed_warning =
    "UNSANDBOXED: this command runs directly on the host, with no isolation, because unsandboxed runs were allowed. "
    "Never allow them for untrusted commands.";

/// How a run ended. It comes from the guest's and the host's own records, never from an exit code or from output.
enum class status {
    exited,
    signaled,
    timed_out,
    out_of_memory, ///< The kernel killed the command's first process for memory.
    cancelled,
    blocked,
    approval_required,
    error,
};

std::string_view to_string(status value) noexcept;

/// What a command wrote to one stream.
struct output {
    std::string data; ///< The exact bytes; if truncated, the first and the last half of the limit, joined.
    std::uint64_t total_bytes = 0;

    [[nodiscard]] bool truncated() const noexcept { return total_bytes > data.size(); }
};

/// What a sync took from a workspace's folder to its store. Paths are relative, sorted, and may hold any bytes.
struct sync_report {
    std::vector<std::string> created;
    std::vector<std::string> modified;
    std::vector<std::string> deleted;
    std::vector<std::string> skipped; ///< FIFOs, sockets and devices, which are never stored.
    std::string error;                ///< If set, nothing was stored, and the files wait on disk for the next sync.
};

struct result {
    cofferdam::status status = cofferdam::status::error;
    /// 128 + n for signal n; 126 for a refusal or a file that cannot be executed; 127 for one not found.
    std::optional<int> exit_code;
    std::optional<int> signal;
    output out;
    output err;
    bool oom_killed = false; ///< Some process of this run was killed for memory, even if the command went on.

    std::chrono::microseconds duration{}; ///< From the command's start to its end.
    std::chrono::microseconds queued{};   ///< Spent waiting for admission.
    std::chrono::microseconds cpu{};
    std::uint64_t peak_memory_bytes = 0;

    bool sandboxed = false; ///< The command ran, and in a container.
    std::string warning;    ///< One line for each warning.
    std::string error;      ///< The cause of an error code, with the engine's own words.

    std::vector<std::string> network_refusals; ///< What the bridge or the proxy did not pass on; each reason once.
    std::map<std::string, std::string> files;  ///< By the paths that `request::collect` was given.
    std::string approval_id;         ///< With `approval_required`, if the runner has `approvals`: what to approve.
    std::optional<sync_report> sync; ///< If the run had a stored workspace ready for writing.

    /// The command exited by itself, with 0.
    [[nodiscard]] bool succeeded() const noexcept { return status == cofferdam::status::exited && exit_code == 0; }
};

} // namespace cofferdam
