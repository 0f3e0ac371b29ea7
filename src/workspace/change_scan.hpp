#pragma once

// Finds the changes in a folder, and saves them to the store.

#include "workspace/index.hpp"

#include <cofferdam/workspaces.hpp>

namespace cofferdam::workspace {

/// Counts a tree against a workspace's limits.
class limit_counter {
public:
    explicit limit_counter(workspace_options limits) : limits_(std::move(limits)) {}
    /// Counts one entry. Throws `errc::invalid_request` if that exceeds a limit.
    void add(std::string_view path, std::size_t depth, std::uint64_t bytes);

private:
    workspace_options limits_;
    std::uint64_t bytes_ = 0;
    std::size_t entries_ = 0;
};

/// How a folder differs from its records.
struct change_scan {
    std::map<std::string, record> changed; ///< The entries that were created or modified.
    std::map<std::string, record> touched; ///< The entries of which only the stamp differs.
    sync_report report;
    change_stamp root_stamp;
};

/// Compares a tree with its records. It reads only the files whose stamps do not match, and none if the tree is over
/// the limits.
///
/// `clock_folder` is a folder on the same file system that may be touched to learn the time, or null if no stamps are
/// needed. With `processes_running`, the new stamps are provisional.
change_scan scan_for_changes(path_resolver& tree, const record_map& records, const workspace_options& limits,
                             const descriptor* clock_folder, bool processes_running = false);

/// Stores the changes in one transaction, and returns the new revision.
std::string commit_changes(const change_scan& scan, path_resolver& tree, store& backing_store,
                           const std::string& tenant, const std::string& base_revision);

} // namespace cofferdam::workspace
