#pragma once

// The structured payloads. A conversation is:
//
//   host:  setup                                    guest: hello
//   host:  ping, if the guest has been idle         guest: pong
//   host:  script_part* command_part+ start         guest: start_failed, or started
//   host:  input, input_end, output_credit,         guest: out, err, skipped, input_credit, input_closed,
//          signal, stop                                    then finished
//   host:  reset, to use the container again        guest: reset_done
//
// A command with an `input_size` may take all of its input, and grant credit for it, before it starts.
//
// Several commands may come before a `reset`. A `reset` that arrives while a command runs takes effect when that has
// finished, so the host can send it with the last one. Until then, a `start`, a `become_sandbox` or a second `reset` is
// a protocol error, on which the guest exits. The guest never resets unasked, and it ignores what arrives for a command
// that has finished.
//
// After a `become_sandbox`, commands run side by side and leave their background processes, and a `reset` is a protocol
// error. In either direction, a `select` then says which command the frames after it belong to. `ask_usage`, `usage`
// and the tunnel's frames belong to none.

#include "posix/accounts.hpp"
#include "protocol/files.hpp"
#include "protocol/frame.hpp"
#include "protocol/python_setup.hpp"

#include <algorithm>
#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

namespace cofferdam::protocol {

enum class stream : std::uint8_t { out, err };

/// How far beyond its disk limit a run or sandbox may get before it is stopped.
inline constexpr std::uint64_t max_disk_overshoot = 256UL << 20U;

/// Returns how much of a file system of this size commands must leave available.
constexpr std::uint64_t disk_reserve(std::uint64_t size) {
    return std::min<std::uint64_t>(size / 10, 512UL << 20U);
}

/// The kernel's memory for one entry of an in-memory folder.
inline constexpr std::uint64_t memory_per_entry = 1280;

/// What may still be written once a limit is passed, or the disk is nearly full. Deleting can take some room.
inline constexpr std::int64_t small_write = 1L << 20U;

/// The host's first message, which configures the guest.
struct setup {
    static constexpr auto type = frame_type::setup;
    std::string workspace;          ///< The path as the guest sees it. On the host, empty means a temporary one.
    bool workspace_writable = true; ///< Whether writable mounts below the workspace are expected.
    bool workspace_on_host = false; ///< Whether the workspace is a folder of the host that commands can change.
    bool workspace_is_read_only_copy = false; ///< Whether the guest must keep commands from writing to it.
    bool keeps_workspace = false;     ///< Whether that copy stays for the next run, although the container is clean.
    std::vector<std::string> scratch; ///< The writable in-memory mounts.
    std::vector<std::string> read_only_mounts; ///< The host folders that nothing may make writable.

    std::string user;                    ///< The request's name for the container's user, if it gives one.
    bool as_built = false;               ///< Whether the guest must add no variables of its own, such as SHELL.
    std::vector<std::string> env;        ///< NAME=value pairs, which override the image's variables.
    std::vector<std::string> thread_env; ///< Defaults. None applies if the image or the command sets OMP_NUM_THREADS.

    std::vector<std::string> unbuffered_env; ///< Defaults for a command that is `unbuffered`.

    bool separate_user = false; ///< Whether the guest is root, and runs every job as `command_user`.
    user_ids command_user = {};
    bool warm_python = false; ///< Whether the guest keeps a template interpreter from its start.
    python_setup python;

    bool warm_up = false;            ///< Page the shell in before saying hello.
    std::uint64_t lifetime_ms = 0;   ///< After this long, the guest exits once idle; see guest/lifetime.hpp.
    std::string direct_channel_path; ///< A unix socket that the guest may move to.
    bool api_bridge = false;         ///< This and `proxy` open the listeners of tunnel.hpp.
    bool proxy = false;
    std::uint64_t max_connections = 0;
    // The hardening of the container's spec. The guest refuses to serve if the engine has not applied what is set here.
    bool expect_non_root = false;
    bool expect_no_capabilities = false;
    std::uint64_t granted_capabilities = 0; ///< The exceptions to `expect_no_capabilities`, with a bit for each.
    bool expect_no_new_privileges = false;
    bool expect_read_only_root = false;
    bool allow_list = false; ///< Whether the guest must install the seccomp profile, because the engine has none.

    // For a pod; see guest/pod/confinement.hpp.
    std::string stream_key; ///< If set, the guest encrypts its output with this key, because the node logs it.
    bool loopback_only = false;
    std::uint64_t max_processes = 0;
    auto fields() {
        return std::tuple_cat(std::tie(workspace, workspace_writable, scratch, user, as_built, env, thread_env, warm_up,
                                       lifetime_ms, direct_channel_path, api_bridge, proxy, max_connections,
                                       expect_non_root, expect_no_capabilities, granted_capabilities,
                                       expect_no_new_privileges, expect_read_only_root, stream_key, loopback_only,
                                       max_processes, separate_user, command_user.uid, command_user.gid,
                                       command_user.groups, warm_python, read_only_mounts, workspace_on_host,
                                       workspace_is_read_only_copy, keeps_workspace, unbuffered_env, allow_list),
                              python.fields());
    }
};

/// The limits that the container's cgroup is seen to lack. One that cannot be seen is not listed.
struct missing_limits {
    bool memory = false;
    bool swap = false; ///< This is set only on a machine that has swap.
    bool cpu = false;
    bool pids = false;
};

/// The guest's answer to `setup`.
struct hello {
    static constexpr auto type = frame_type::hello;
    std::string problem; ///< Why the guest cannot serve; empty if it can.
    std::string boot_id; ///< Tells whether host and guest share a kernel, and so inode numbers.
    std::uint64_t workspace_inode = 0;
    std::vector<std::string> mount_inodes; ///< The inode number of each of `setup::read_only_mounts`.
    std::vector<std::string> stray_mounts; ///< Writable folders that `setup` did not name.
    bool on_channel = false;               ///< All later frames, both ways, are on the socket that `setup` named.
    std::vector<std::string> gaps;         ///< Names the protections for a pod that the guest cannot provide.

    /// The most bytes of `passwd` and of `group`. With these, the message still fits a frame.
    static constexpr std::size_t max_account_file = 24UL << 10U;
    user_ids ids;               ///< Those that commands get.
    bool accounts_read = false; ///< Whether `accounts` is complete. A file that does not exist counts as empty.
    account_files accounts;

    missing_limits missing = {};
    bool oom_ends_container = false; ///< Whether running out of memory kills every process, the guest included.
    bool has_saved_home = false;     ///< Whether the image is a snapshot with something in its `saved_home_file`.

    auto fields() {
        return std::tie(problem, boot_id, workspace_inode, stray_mounts, on_channel, gaps, ids.uid, ids.gid, ids.groups,
                        accounts_read, accounts.passwd, accounts.group, mount_inodes, missing.memory, missing.swap,
                        missing.cpu, missing.pids, oom_ends_container, has_saved_home);
    }
};

/// Makes the container a sandbox.
struct become_sandbox {
    static constexpr auto type = frame_type::become_sandbox;
    /// After this long, the guest quiesces whatever runs. It exits once the host has stopped sending jobs.
    std::uint64_t lifetime_ms = 0;
    /// Once the processes have used more, the guest kills them all, and starts no further command. 0 is no limit.
    std::uint64_t cpu_budget_us = 0;
    auto fields() { return std::tie(lifetime_ms, cpu_budget_us); }
};

/// Asks a sandbox's guest for a `usage`.
struct ask_usage {
    static constexpr auto type = frame_type::ask_usage;
    std::uint64_t number = 0;   ///< Rises with each request.
    bool measures_disk = false; ///< Whether the answer waits for a scan of the files, in place of an estimate.
    bool is_last = false;       ///< Whether the guest first kills every process, and reports the end of every job.
    auto fields() { return std::tie(number, measures_disk, is_last); }
};

/// What a sandbox has used. The guest also sends it unasked, with a job's frames and at the end of the CPU budget.
struct usage {
    static constexpr auto type = frame_type::usage;
    std::uint64_t answered = 0; ///< The requests up to this number have their answer.
    std::uint64_t cpu_us = 0;
    std::uint64_t memory_bytes = 0;
    std::uint64_t disk_bytes = 0;
    bool has_processes = false;
    bool over_budget = false;
    auto fields() { return std::tie(answered, cpu_us, memory_bytes, disk_bytes, has_processes, over_budget); }
};

/// Says which job the following frames belong to.
struct select {
    static constexpr auto type = frame_type::select;
    std::uint64_t job = 0;
    auto fields() { return std::tie(job); }
};

/// Sets the size of the command's terminal.
struct resize {
    static constexpr auto type = frame_type::resize;
    std::uint16_t rows = 0;
    std::uint16_t columns = 0;
    auto fields() { return std::tie(rows, columns); }
};

/// Describes the job that the next `start` begins.
struct command {
    static constexpr auto type = frame_type::command_part;
    std::vector<std::string> argv; ///< Empty to run the script. Otherwise a script, if there is one, is descriptor 3.
    std::vector<std::string> env;  ///< NAME=value pairs, which override the image's variables.
    std::string cwd;
    std::string user; ///< Only a guest that is root can run the command as a user other than `setup::user`.
    std::uint64_t file_size_limit = UINT64_MAX;
    std::uint64_t disk_limit = UINT64_MAX;   ///< What the run or sandbox may add to the host's disk.
    std::uint64_t memory_limit = UINT64_MAX; ///< The container's, which the engine may have changed since its start.
    std::uint64_t input_size = 0; ///< Set if all of stdin is known, and may be given to the command as a file.
    bool unbuffered = false;      ///< Whether what the command has printed matters more than the cost of printing.
    stack_limit stack;
    std::uint64_t cpu_limit_us = 0; ///< The guest stops the command once its processes have used more. 0 is no limit.
    std::uint64_t backstop_ms = 0;  ///< When the guest stops the command even if the host has not asked.
    /// Each stream's first `head_bytes` are all sent. Of the rest the guest may skip all but the last `tail_bytes`.
    std::uint64_t head_bytes = UINT64_MAX;
    std::uint64_t tail_bytes = 0;
    bool has_input = false;      ///< Otherwise stdin is /dev/null: given a pipe, tools such as rg would search that.
    bool merge_output = false;   ///< The command's stderr is its stdout.
    bool batches_output = false; ///< Nobody waits for the output before the end, so the guest may read it in batches.
    bool announce_start = false; ///< Send `started` at once, instead of with whatever is sent next.
    file_request file;           ///< If it has a verb, the guest performs that in place of a program.
    resize terminal;             ///< If it has rows, the command runs on a terminal of this size.

    /// Small files. A `write` writes these in place of its own. For a command, they are new files for the empty
    /// workspace of a container under clean isolation, which the guest writes first. The three lists have one entry for
    /// each file.
    std::vector<std::string> file_names;
    std::vector<std::string> file_contents;
    std::vector<std::uint32_t> file_modes;
    static constexpr std::uint32_t default_file_mode = UINT32_MAX;

    bool warm_python = false; ///< Whether `argv` runs Python source, a file or a module, which a template may do.
    python_setup python;      ///< What such a template must have been started with.

    std::string shell; ///< The persistent shell to run in. `env` and `cwd` then override the shell's own.
    std::vector<std::string> shell_env; ///< This and `shell_cwd` are used if that shell has to be started.
    std::string shell_cwd;
    bool is_cell = false;            ///< Whether `shell` names an interpreter, and the script is Python source for it.
    std::uint64_t display_limit = 0; ///< For all the outputs of a cell.
    std::uint64_t text_limit = 0;    ///< For the plain text of one of them.
    auto fields() {
        return std::tuple_cat(std::tie(argv, env, cwd, user, file_size_limit, backstop_ms, head_bytes, tail_bytes,
                                       has_input, batches_output, announce_start, terminal.rows, terminal.columns,
                                       shell, shell_env, shell_cwd, warm_python, stack.bytes, stack.is_hard,
                                       cpu_limit_us, file_names, file_contents, file_modes, merge_output, disk_limit,
                                       memory_limit, input_size, unbuffered, is_cell, display_limit, text_limit),
                              file.fields(), python.fields());
    }
};

/// Allows the guest to send more bytes of one output stream.
struct output_credit {
    static constexpr auto type = frame_type::output_credit;
    stream which = stream::out;
    std::uint64_t bytes = 0;
    auto fields() { return std::tie(which, bytes); }
};

/// Signals the command's process group.
struct signal {
    static constexpr auto type = frame_type::signal;
    std::uint64_t number = 0;
    auto fields() { return std::tie(number); }
};

/// Ends the command and everything that it started.
struct stop {
    static constexpr auto type = frame_type::stop;
    bool gently = false; ///< Only send SIGTERM; a second `stop` follows.
    auto fields() { return std::tie(gently); }
};

/// Says that the command is running.
struct started {
    static constexpr auto type = frame_type::started;
    bool workspace_writable = true;
    bool new_shell = false;
    bool warm = false;
    std::string preload_problem = {}; ///< Why there is no template with the modules that the command asks for.
    auto fields() { return std::tie(workspace_writable, new_shell, warm, preload_problem); }
};

/// Says that the command could not be started. No `finished` follows.
struct start_failed {
    static constexpr auto type = frame_type::start_failed;
    bool bad_cwd = false;
    std::string reason;
    bool bad_user = false;
    bool unenforceable = false; ///< A limit cannot be enforced. With no flag set, the guest ran out of some resource.
    auto fields() { return std::tie(bad_cwd, reason, bad_user, unenforceable); }
};

/// Says that the guest has left out bytes at this point of an output stream.
struct skipped {
    static constexpr auto type = frame_type::skipped;
    stream which = stream::out;
    std::uint64_t bytes = 0;
    auto fields() { return std::tie(which, bytes); }
};

/// Allows the host to send more bytes of stdin.
struct input_credit {
    static constexpr auto type = frame_type::input_credit;
    std::uint64_t bytes = 0;
    auto fields() { return std::tie(bytes); }
};

/// What a command has used so far, for the result of one whose container is lost.
struct progress {
    static constexpr auto type = frame_type::progress;
    std::uint64_t cpu_us = 0;
    std::uint64_t peak_memory_bytes = 0;
    auto fields() { return std::tie(cpu_us, peak_memory_bytes); }
};

/// A limit of the whole container that the guest enforces itself, by killing every command and background process.
enum class watched_limit : std::uint8_t {
    none,
    disk,      ///< `command::disk_limit`.
    host_disk, ///< The free space of the host's disk.
    sockets,   ///< The memory limit, with the buffers of sockets, which cgroup v1 does not count.
};

/// Sent once every process of the command is gone and its output has been sent. In a sandbox, only a command that was
/// stopped takes its processes with it.
struct finished {
    static constexpr auto type = frame_type::finished;
    std::uint8_t exit_code = 0;
    std::uint8_t signal = 0;
    bool stopped = false; ///< A `stop`, or the backstop, reached the command while it ran.
    bool oom_killed = false;
    std::uint64_t duration_us = 0;
    std::uint64_t cpu_us = 0;
    std::uint64_t peak_memory_bytes = 0;
    bool shell_lost = false;
    bool quiesced = false;           ///< The sandbox's end killed the command. Not set if it was already being stopped.
    bool pids_limit_reached = false; ///< The container was at its limit of pids while the command ran.
    bool stopped_for_cpu = false;    ///< The guest stopped the command at its CPU limit, before any other stop.
    watched_limit passed = watched_limit::none; ///< A limit that the container passed while the command ran.
    bool stopped_at_limit = false;              ///< The guest stopped the command for that, before any other stop.
    watched_limit passed_earlier = watched_limit::none; ///< One at which background processes were killed before it.
    bool scratch_full = false;                          ///< The command failed, and an in-memory folder is full.
    bool workspace_intact = false; ///< The guest knows that a copy which it keeps has not been changed.
    auto fields() {
        return std::tie(exit_code, signal, stopped, oom_killed, duration_us, cpu_us, peak_memory_bytes, shell_lost,
                        quiesced, pids_limit_reached, stopped_for_cpu, passed, stopped_at_limit, passed_earlier,
                        scratch_full, workspace_intact);
    }
};

/// The guest's answer to `ask_activity`.
struct activity {
    static constexpr auto type = frame_type::activity;
    std::uint64_t cpu_us = 0; ///< What the sandbox's processes have used since the last answer or the last job's end.
    auto fields() { return std::tie(cpu_us); }
};

/// The guest's answer to `reset`.
struct reset_done {
    static constexpr auto type = frame_type::reset_done;
    std::string difference; ///< What could not be verified; empty if the container is as new.
    auto fields() { return std::tie(difference); }
};

} // namespace cofferdam::protocol
