#pragma once

#include <cofferdam/error.hpp>

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cofferdam {

/// The warning that every run outside a container adds to `result::warning` and prints to the host's stderr.
inline constexpr std::string_view unsandboxed_warning =
    "UNSANDBOXED: this command runs directly on the host, with no isolation, because unsandboxed runs were allowed. "
    "Never allow them for untrusted commands.";

/// Tells how a run ended.
///
/// The status comes from Cofferdam's own records, inside the container and on the host. It is never guessed from an
/// exit code or from output.
enum class status {
    exited,            ///< The command exited, with any exit code.
    signaled,          ///< A signal killed the command. This includes `overflow::stop` and the disk limit.
    timed_out,         ///< The command was stopped because it exceeded a time limit, which `result::limit_hit` names.
    out_of_memory,     ///< The kernel's OOM killer killed the command's first process.
    cancelled,         ///< The run was cancelled. The error code is `operation_aborted`.
    blocked,           ///< The policy blocked the request, and nothing ran.
    approval_required, ///< The policy requires approval for the request, and nothing ran.
    error,             ///< The run failed. The error code and `result::error` say why.
};

/// Returns the name of the enumerator, such as "timed_out".
std::string_view to_string(status value) noexcept;

/// Identifies a limit that a run has reached.
enum class limit_kind {
    wall_time, ///< `request::timeout`.
    cpu_time,  ///< `request::cpu_time`.
    deadline,  ///< `request::deadline`.
    memory,    ///< `request::memory`.
    output,    ///< `request::output_limit`, with `overflow::stop`.
    file_size, ///< `request::file_size`. This shows only if SIGXFSZ killed the command's first process.
    pids,      ///< `request::pids`.
    disk,      ///< `request::disk`, or the free space of the host's disk.
};

/// Returns the name of the enumerator, such as "cpu_time".
std::string_view to_string(limit_kind value) noexcept;

/// Identifies the cause of a warning.
enum class warning_code {
    unsandboxed,            ///< The command ran on the host. See `unsandboxed_warning`.
    workspace_not_writable, ///< The command's user cannot write to the workspace.
    workspace_check_out,    ///< Something was found when a stored workspace was checked out.
    workspace_changes_lost, ///< The changes to a copied workspace were lost with the container.
    host_version_kept,      ///< A deletion in a copied workspace was dropped, because the host has changed the path.
    files_skipped,          ///< FIFOs, sockets or devices were not copied.
    file_not_fetched,       ///< A `request::collect` or a `request::copy_out` failed.
    output_limit,           ///< The command was killed for its output.
    output_unread,          ///< The command timed out while nobody read its output.
    pids_limit,             ///< The container reached its limit of pids.
    report_missing,         ///< The container was killed before it reported the last output and the usage.
    shell_ended,            ///< The persistent shell ended with this command.
    shell_replaced,         ///< The persistent shell had ended, so this command ran in a new one.
    sandbox_destroyed,      ///< The sandbox was destroyed to stop this command, or for its memory.
    audit_failed,           ///< The outcome was not written to the audit log.
    swap_unlimited,         ///< The engine limits the command's memory, but not the swap that it may use besides.
    oom_ends_container,     ///< On this cluster, running out of memory ends the whole pod.
    image_platform,         ///< The image is for another CPU architecture than the engine's.
    no_host_address,        ///< The Docker network has no gateway, so `host.docker.internal` is not defined.
    hard_links_split,       ///< Hard links have come back from a copied workspace as separate files.
    workspace_conflict,     ///< The host and the command have changed a copied file, and both versions are kept.
    disk_limit,             ///< Processes were killed for what they added to the host's disk.
    scratch_full,           ///< An in-memory folder was full.
    input_not_approved,     ///< Streamed input was refused, because the run's approval does not cover it.
    background_killed,      ///< The sandbox's background processes were killed at a limit, while no command ran.
    preload_failed,         ///< A module could not be preloaded, so the Python program started cold.
    interpreter_ended,      ///< The interpreter ended with this cell, and its variables are lost.
    interpreter_replaced,   ///< The interpreter had ended, so this cell ran in a new one.
    outputs_cut,            ///< Some of the cell's `result::outputs` did not fit the limits.
};

/// Returns the name of the enumerator, such as "file_not_fetched".
std::string_view to_string(warning_code code) noexcept;

/// Describes something that went wrong in a run without ending it.
struct run_warning {
    warning_code code{};   ///< The cause.
    std::string text = {}; ///< The cause as a sentence, which is also a line of `result::warning`.
    std::string path = {}; ///< For `file_not_fetched`, the path that the request gave.
    error_code error = {}; ///< For `file_not_fetched`, the reason, such as `no_such_file_or_directory`.
};

/// Holds what a command wrote to one stream.
struct output {
    /// The exact bytes written. If they exceed `request::output_limit`, this holds the start and the end of the output
    /// joined together, each half the size of the limit.
    std::string data;

    /// The number of bytes that the command wrote, including any left out of `data`.
    std::uint64_t total_bytes = 0;

    /// Returns whether some of the output is missing from `data`.
    [[nodiscard]] bool truncated() const noexcept { return total_bytes > data.size(); }
};

/// Holds one thing that a cell has shown, in each of its forms, by MIME type. As in Jupyter, a picture such as
/// "image/png" is in base64, a JSON type is JSON text, and everything else is UTF-8 text.
using mime_bundle = std::map<std::string, std::string>;

/// Describes the exception that ended a cell. Each text is UTF-8, and is cut in the middle beyond 32 KiB.
struct cell_exception {
    std::string name;      ///< The name of its class, such as "KeyError".
    std::string value;     ///< Its message.
    std::string traceback; ///< What Python would print for it.
};

/// Lists the changes that a sync saved from a workspace's folder to its store.
///
/// Paths are relative and sorted, and may contain any bytes.
struct sync_report {
    std::vector<std::string> created;  ///< The paths that were added to the store.
    std::vector<std::string> modified; ///< The paths whose stored entry changed.
    std::vector<std::string> deleted;  ///< The paths that were removed from the store.
    std::vector<std::string> skipped;  ///< The FIFOs, sockets and devices found, which are never stored.

    /// The paths that are hard links to a new or changed file. They are stored, counted and checked out as separate
    /// files.
    std::vector<std::string> hard_links = {};

    /// After `sandbox::async_sync`, names the files that kept changing and so were not stored. When a sandbox closes,
    /// it has the warnings that no command's result has had, one on each line.
    std::string warning = {};

    /// Why the sync failed. Either nothing was stored, or it names the changes that did not fit the limits or did not
    /// come back from a copied workspace, and the others were stored. Files on disk stay there for the next sync.
    std::string error;
};

/// Divides a run's time among its phases. With `result::queued`, the phases add up to `total`.
struct phase_times {
    std::chrono::microseconds policy{};    ///< Checking the request, asking the policy, and writing the audit log.
    std::chrono::microseconds container{}; ///< Checking a stored workspace out, pulling, and waiting for a container.
    std::chrono::microseconds files_in{};  ///< Sending the request's files and a copied workspace.
    std::chrono::microseconds command{};   ///< Sending the command, running it, and receiving its output.
    std::chrono::microseconds files_out{}; ///< Fetching files, and saving the workspace's changes.
    std::chrono::microseconds total{};     ///< From the initiating call to the result.
};

/// Holds the outcome of a run: how it ended, its output and the resources that it used.
struct result {
    /// The id by which the observer, the logger and the audit log know the run. No other runner's run has the same.
    std::string run_id = {};

    /// How the run ended.
    cofferdam::status status = cofferdam::status::error;

    /// The exit code, if there is one. It is 128 + n for signal n, 126 for a refused request or a file that cannot be
    /// executed, and 127 for a program that was not found.
    std::optional<int> exit_code;

    /// The number of the signal that killed the command, if one did.
    std::optional<int> signal;

    /// The limit that ended the run, or else one that the command reached before it ended in another way.
    std::optional<limit_kind> limit_hit = {};

    /// Whether the OOM killer killed any process of this run, even if the command carried on. In a sandbox, this is set
    /// for every command that was running at the time, unless another has died of it.
    bool oom_killed = false;

    /// Whether the command ran in a container. It is false if the command ran on the host or did not run.
    bool sandboxed = false;

    /// Whether the command was a Python program that ran in a fork of the template, and not in a new interpreter.
    bool warm = false;

    /// The command's stdout.
    output out;

    /// The command's stderr, or the policy's reason if the request was refused.
    output err;

    /// What a cell has displayed, the value of its last expression, and the figures that it has left open, in that
    /// order. See `request::interpreter`. The cell's code decides what these hold, so treat HTML as untrusted.
    std::vector<mime_bundle> outputs = {};

    /// The exception that ended a cell. The exit code is then 1, unless the cell was stopped.
    std::optional<cell_exception> exception = {};

    /// The contents of the collected files, indexed by the paths that were given to `request::collect`.
    std::map<std::string, std::string> files;

    /// The permissions of each file in `files`. Pass them to `request::file` to send a built program to another run.
    std::map<std::string, std::filesystem::perms> file_modes = {};

    /// The changes saved to the store. It is set if a stored workspace was prepared for this run to write to.
    std::optional<sync_report> sync;

    /// The cause of the operation's error code, including the engine's own message if there is one.
    std::string error;

    /// The warnings of `warning`, each with a code.
    std::vector<run_warning> warnings = {};

    /// Any warnings, one on each line.
    std::string warning;

    /// The reasons why the API bridge or the proxy did not forward requests. Each reason appears once.
    std::vector<std::string> network_refusals;

    /// The id to pass to `policy::approvals::issue`. It is set if the status is `approval_required` and the runner has
    /// `policy_options::approvals`.
    std::string approval_id;

    /// The wall-clock time from the command's start to its end.
    std::chrono::microseconds duration{};

    /// The time that the run spent waiting for admission.
    std::chrono::microseconds queued{};

    /// Where the run's time went.
    phase_times times = {};

    /// The user and system CPU time that the command used.
    std::chrono::microseconds cpu{};

    /// The larger of two figures: the peak memory of the largest process, and that of the container's anonymous and
    /// shared memory. The latter is sampled, and on cgroup v2 also taken from the kernel's `memory.peak`.
    std::uint64_t peak_memory_bytes = 0;

    /// Returns whether the command exited by itself with exit code 0, reached no limit, and lost none of its files on
    /// their way back. A file to collect or copy out that does not exist is not lost.
    [[nodiscard]] bool succeeded() const noexcept;
};

} // namespace cofferdam
