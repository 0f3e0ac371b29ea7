#pragma once

#include "guest/posix.hpp"

namespace cofferdam::guest {

/// Proves that no command has changed the copy of a read-only workspace, so that it can serve another tenant.
///
/// A command can get past the `read_only_guard` by a race. Every change then moves a change time, except for a write
/// through a mapping. That one needs a file that was open for writing, whose closing inotify reports.
class kept_copy {
public:
    /// The guest must be root.
    explicit kept_copy(const std::string& workspace);

    /// Takes the copy as it is now for the right one, unless that has been done since the last `unseal`.
    void seal();
    /// Call before the host changes the copy.
    void unseal() { sealed_ = false; }

    /// Whether the kernel has reported a change since the `seal`. This is quick.
    [[nodiscard]] bool has_changed() const;
    /// Whether nothing can have changed since the `seal`. This looks at every file.
    [[nodiscard]] bool is_verified() const;
    /// Whether `has_changed` can be relied on.
    [[nodiscard]] bool is_watched() const { return sealed_ && watched_; }
    [[nodiscard]] std::uint64_t entries() const { return state_.entries; }

private:
    struct state {
        std::uint64_t entries = 0;
        std::uint64_t latest_change_ns = 0;
        bool complete = true;

        bool operator==(const state&) const = default;
    };

    [[nodiscard]] state read_state(bool adds_watches) const;

    descriptor root_;
    descriptor events_;
    state state_;
    bool sealed_ = false;
    bool watched_ = false;
};

} // namespace cofferdam::guest
