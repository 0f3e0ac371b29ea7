#pragma once

#include "guest/posix.hpp"

#include <sys/types.h>

namespace cofferdam::guest {

/// Tells whose each process of a sandbox is. A command's tag is its hard RLIMIT_LOCKS, which the kernel does not use,
/// and which every descendant inherits whatever its session or parent. `lock_tag` keeps commands from changing it.
/// Tags count down, since a limit can only be lowered.
///
/// It looks at every process that it can see, and so is only for PID 1 of a container.
class process_tracker {
public:
    process_tracker();

    /// 0 if there are no more.
    std::uint64_t new_tag() { return last_tag_ > 0 ? --last_tag_ : 0; }
    /// Of this process if `pid` is 0. Those that it has started keep the tag that they have.
    static bool set_tag(pid_t pid, std::uint64_t tag);

    struct census {
        std::vector<pid_t> members; ///< Zombies too.
        bool certain = true;        ///< No process was reaped meanwhile, and so none can have slipped past.
    };
    [[nodiscard]] census count(std::uint64_t tag, pid_t except = 0) const;

    /// True if none was there. The guest must reap between calls, and not during one.
    [[nodiscard]] bool kill(std::uint64_t tag, pid_t except) const;

    /// What they have of anonymous memory.
    [[nodiscard]] std::uint64_t memory_of(std::uint64_t tag) const;
    [[nodiscard]] descriptor open(pid_t pid, const char* file) const;

private:
    descriptor proc_ = open_for_reading("/proc");
    std::uint64_t last_tag_;
};

} // namespace cofferdam::guest
