#pragma once

#include "posix/descriptor.hpp"
#include "posix/paths.hpp"

#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include <sys/stat.h>

namespace cofferdam::workspace {

/// Returns the last name of a path.
const char* leaf_of(const std::string& path);

/// Says that an entry has been changed, replaced or deleted since it was looked at.
struct entry_changed : std::runtime_error {
    explicit entry_changed(const std::string& path);
};

/// Throws for errno, after an entry could not be read as the kind that it was. That may be `entry_changed`.
[[noreturn]] void throw_unreadable(std::string_view action, const std::string& path);

/// Resolves relative paths in a tree that a command may have shaped.
///
/// Every step goes from an open folder by one name, and follows no link. So nothing outside the root is touched,
/// whatever the tree holds or becomes meanwhile. The folders of the last path stay open, which makes paths in sorted
/// order cheap. Functions throw `std::system_error`.
class path_resolver {
public:
    /// With `may_change_modes`, an entry that its owner may not read or write gets those permissions when they are
    /// needed.
    path_resolver(descriptor root, bool may_change_modes);

    [[nodiscard]] const descriptor& root() const { return open_folders_.front().folder; }
    /// Returns the folder at `path`, which is valid until the next call. Returns null if it or a folder above it is
    /// missing, or is not a folder.
    const descriptor* folder(std::string_view path);
    /// The same, for the folder that holds `path`. It also checks the last name of `path`.
    const descriptor* parent(const std::string& path);
    /// Closes the folders of the last path. Call it before removing a folder.
    void close_subfolders() { open_folders_.resize(1); }

    /// Returns the status of the entry itself, even if it is a link, or nothing if it is missing.
    std::optional<struct stat> status(const std::string& path);
    /// Opens a file for reading. Throws `entry_changed` unless it is a regular file.
    descriptor open_file(const std::string& path);

    /// The permissions that a folder is given if it lacks them when it is opened.
    [[nodiscard]] mode_t folder_permissions() const { return may_change_modes_ ? S_IRUSR | S_IXUSR : 0; }
    /// Makes `folder` writable if errno says that access was denied. Returns whether a retry is worthwhile.
    [[nodiscard]] bool make_writable_if_denied(const descriptor& folder) const;

private:
    struct level {
        std::string name;
        descriptor folder;
    };

    std::vector<level> open_folders_; ///< The root comes first.
    bool may_change_modes_;
};

} // namespace cofferdam::workspace
