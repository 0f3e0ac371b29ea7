#pragma once

// Looks users up in the text of an image's /etc/passwd and /etc/group. The guest uses this too.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cofferdam {

/// The ids that a process runs with.
struct user_ids {
    std::uint32_t uid = 0;
    std::uint32_t gid = 0;
    std::vector<std::uint32_t> groups = {}; ///< The supplementary groups, sorted and without `gid`.

    auto operator<=>(const user_ids&) const = default;

    /// Returns "UID:GID".
    [[nodiscard]] std::string text() const { return std::to_string(uid) + ':' + std::to_string(gid); }
};

/// The result of looking a user up.
struct account {
    std::string error; ///< Names the user or group that does not exist. If it is set, the other members are not.
    user_ids ids = {};
    std::string name = {}; ///< This and `home` are empty for a uid that has no entry.
    std::string home = {};
};

/// The content of /etc/passwd and /etc/group.
struct account_files {
    std::string passwd;
    std::string group;

    /// Looks up `NAME` or `UID`, with an optional `:GROUP` or `:GID`.
    ///
    /// If no group is given, the user has the groups that the files list. A uid with no entry has the gid of the same
    /// number.
    [[nodiscard]] account find(std::string_view user) const;

    /// Returns whether there is an entry for a group's name or number.
    [[nodiscard]] bool has_group(std::string_view name_or_id) const;
};

/// Returns the user or group id that `text` spells, if it is one that every engine accepts.
std::optional<std::uint32_t> parse_id(std::string_view text);

} // namespace cofferdam
