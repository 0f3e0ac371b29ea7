#pragma once

#include "guest/posix.hpp"

#include <functional>

#include <sys/types.h>

namespace cofferdam::guest {

/// Splits the text of /proc/PID/stat, so that index 1 is the first field after the process's name.
std::vector<std::string_view> stat_fields(std::string_view stat);

/// Returns the peak resident size, in bytes, from the text of /proc/PID/status.
std::uint64_t peak_in_status(std::string_view status);

/// Returns the ids of all processes in the container but the guest's.
std::vector<pid_t> other_processes();

/// Tells which job each process of a sandbox belongs to.
///
/// Each job has a tag, which is stored as the hard RLIMIT_LOCKS of its processes. The kernel does not use that limit,
/// and every descendant inherits it, whatever its session or parent. `lock_tag` prevents commands from changing it.
/// Tags count down, because a limit can only be lowered.
///
/// The tracker examines every process that it can see, so only PID 1 of a container may use it.
class process_tracker {
public:
    /// The processes that have one tag.
    struct process_list {
        std::vector<pid_t> pids; ///< Includes zombies.
        bool complete = true;    ///< No process was reaped during the search, so none can have been missed.
    };

    process_tracker();

    /// Returns 0 if no tag is left.
    std::uint64_t new_tag() { return last_tag_ > 0 ? --last_tag_ : 0; }
    /// Tags the process `pid`, or the calling process if that is 0. Its existing children keep their tags.
    static bool set_tag(pid_t pid, std::uint64_t tag);

    [[nodiscard]] process_list find(std::uint64_t tag, pid_t except = 0) const;

    /// Returns whether no process that has `tag` is left, apart from `shell` and its zombies. An interrupted bash may
    /// not reap those before its next command. `shell` may be 0.
    [[nodiscard]] bool have_ended(std::uint64_t tag, pid_t shell) const;

    /// Kills the processes that have `tag`. Returns true if they had all ended already.
    /// The guest must reap between calls, and not during one.
    [[nodiscard]] bool kill(std::uint64_t tag, pid_t except) const;

    /// Returns the anonymous memory, in bytes, of the processes that have `tag`. `of_container` returns that of all
    /// processes, or 0, which shows how much of it forks share.
    [[nodiscard]] std::uint64_t memory_of(std::uint64_t tag, const std::function<std::uint64_t()>& of_container) const;
    /// Returns the highest peak resident size, in bytes, among the processes that have `tag`.
    [[nodiscard]] std::uint64_t largest_peak_of(std::uint64_t tag, pid_t except) const;
    /// Opens /proc/PID/FILE.
    [[nodiscard]] descriptor open_proc_file(pid_t pid, const char* file) const;

    /// Returns nothing, with errno set, if the process is gone or its tag cannot be read.
    [[nodiscard]] std::optional<std::uint64_t> tag_of(pid_t pid) const;

private:
    descriptor proc_ = open_for_reading("/proc");
    std::uint64_t last_tag_;
};

} // namespace cofferdam::guest
