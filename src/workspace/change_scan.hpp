#pragma once

// Finds the changes in a folder.

#include "workspace/index.hpp"

#include <cofferdam/workspaces.hpp>

namespace cofferdam::workspace {

/// How a folder differs from its records.
struct change_scan {
    std::map<std::string, record> changed; ///< The entries that were created, or whose content, mode or time changed.
    std::map<std::string, record> touched; ///< The entries of which only the stamp differs.
    sync_report report;
    change_stamp root_stamp;
    std::string left_out;              ///< Names the changes that do not fit the limits, which the other members lack.
    std::vector<std::string> unsteady; ///< The files that changed while they were read, which they lack too.

    [[nodiscard]] bool found_changes() const {
        return !changed.empty() || !report.deleted.empty() || !unsteady.empty();
    }
    /// Lists a path that has changed while it was read, unless it is gone.
    void note_unsteady(path_resolver& tree, const std::string& path);
    /// Takes out the deletions, except those below a folder that has become a file or a link.
    void keep_deleted_entries();
};

/// Compares a tree with its records. It reads only the files whose stamps do not match, and that fit the limits. It
/// passes over what the options ignore, unless that has a record.
///
/// `clock_folder` is a folder on the same file system that may be touched to learn the time, or null if no stamps are
/// needed. With `processes_running`, the new stamps are provisional.
change_scan scan_for_changes(path_resolver& tree, const record_map& records, const workspace_options& limits,
                             const descriptor* clock_folder, bool processes_running = false);

} // namespace cofferdam::workspace
