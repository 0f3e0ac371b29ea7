#include "workspace/change_scan.hpp"

#include "base/failure.hpp"
#include "base/text.hpp"
#include "connection/change_plan.hpp"
#include "filetree/tree_walker.hpp"
#include "posix/files.hpp"
#include "posix/paths.hpp"

#include <algorithm>

#include <fnmatch.h>

namespace cofferdam::workspace {
namespace {

/// Files that changed in the current tick of the clock get no stamp, so the next sync reads them again. Below this many
/// bytes, that is quicker than waiting for the next tick.
constexpr std::uint64_t min_bytes_to_await_tick = 256UL << 10U;

/// A scan goes on to this many times the limit on entries, so that it can choose which ones to leave out.
constexpr std::uint64_t entry_surplus = 8;

/// An entry that must be read to tell whether it has changed.
struct change_candidate {
    std::string path;
    struct stat status;
    const record* same_content = nullptr; ///< Set if the stamp shows that only the record's mode or time is wrong.
};

/// What the metadata of a tree shows, before any file is read.
struct stamp_comparison {
    std::vector<change_candidate> candidates;
    std::vector<const std::string*> present; ///< The keys of the records that have an entry on disk.
    std::vector<std::string> skipped;
    std::map<std::pair<dev_t, ino_t>, std::vector<std::string>> linked; ///< The paths of each file that has several.
    tree_size size;
    std::map<std::string, filetree::scan_limit> incomplete; ///< As in `filetree::tree_scan`.
};

bool stamp_matches(const record& indexed, const struct stat& status, bool processes_running) {
    const auto stamp = change_stamp::without_mode(status);
    return indexed.stamp == stamp || (processes_running && indexed.provisional_stamp == stamp);
}

/// Throws if `event` reports a failure, unless that is a folder which was deleted or replaced during the walk.
void check_walk_event(filetree::walk_event event, const filetree::tree_walker& walker) {
    errno = walker.error();
    if (event == filetree::walk_event::list_failed) {
        throw_errno("list", walker.path());
    }
    if (event == filetree::walk_event::open_failed && errno != ENOENT && errno != ENOTDIR && errno != ELOOP) {
        throw_errno("open", walker.path());
    }
}

/// Whether the last name of `path`, or all of it, matches a pattern. The caller looks at the folders above it.
bool matches_any(const std::string& path, const std::vector<std::string>& patterns) {
    return std::ranges::any_of(patterns, [&](const std::string& pattern) {
        return contains(pattern, "/")
                   ? ::fnmatch(pattern.c_str() + (pattern.starts_with('/') ? 1 : 0), path.c_str(), FNM_PATHNAME) == 0
                   : ::fnmatch(pattern.c_str(), leaf_of(path), 0) == 0;
    });
}

bool is_ignored(std::string path, const std::vector<std::string>& patterns) {
    for (; !path.empty(); path.resize(parent_of(path).size())) {
        if (matches_any(path, patterns)) {
            return true;
        }
    }
    return false;
}

/// Returns the status of the walker's entry, or nothing if it has gone. The owner gets the right to read it, if `tree`
/// allows that.
std::optional<struct stat> status_of_entry(const path_resolver& tree, const filetree::tree_walker& walker) {
    const auto status = tree.folder_permissions() != 0 ? filetree::status_once_readable(walker) : walker.status();
    if (!status && errno != ENOENT) {
        throw_errno("look at", walker.path());
    }
    return status;
}

void compare_entry(stamp_comparison& result, const std::string& path, const struct stat& status,
                   const record_map& records, bool processes_running) {
    if (!S_ISDIR(status.st_mode) && status.st_nlink > 1) {
        result.linked[{status.st_dev, status.st_ino}].push_back(path);
    }
    const auto indexed = records.find(path);
    if (indexed == records.end()) {
        result.candidates.push_back({path, status});
        return;
    }
    result.present.push_back(&indexed->first);
    const auto& known = indexed->second;
    const auto metadata = with_metadata({}, status);
    if (!stamp_matches(known, status, processes_running) || known.entry.type != metadata.type) {
        result.candidates.push_back({path, status});
    } else if (known.entry.mode != metadata.mode || known.entry.modified_ns != metadata.modified_ns) {
        result.candidates.push_back({path, status, &known});
    }
}

stamp_comparison compare_stamps(const path_resolver& tree, const record_map& records, const workspace_options& limits,
                                bool processes_running) {
    stamp_comparison result;
    result.present.reserve(records.size());
    filetree::tree_walker walker{tree.root().get(), {.folder_permissions = tree.folder_permissions()}};
    while (const auto event = walker.next()) {
        if (event != filetree::walk_event::entry) {
            check_walk_event(*event, walker);
            continue;
        }
        const auto& path = walker.path();
        if (!limits.ignored.empty() && !records.contains(path) && is_ignored(path, limits.ignored)) {
            continue;
        }
        if (const bool too_deep = walker.depth() > limits.depth;
            too_deep || result.size.entries / entry_surplus > limits.entries) {
            using filetree::scan_limit;
            result.incomplete.emplace(walker.folder_path(), too_deep ? scan_limit::depth : scan_limit::entries);
            walker.skip_remaining_entries();
        } else if (const auto status = status_of_entry(tree, walker); status && !kind_of(*status)) {
            result.skipped.push_back(path);
        } else if (status) {
            result.size += {1, change_stamp::of(*status).size};
            compare_entry(result, path, *status, records, processes_running);
            if (S_ISDIR(status->st_mode)) {
                walker.enter_later();
            }
        }
    }
    return result;
}

/// Takes what does not fit the limits out of `found`, and returns a text that names it.
std::string fit_to_limits(stamp_comparison& found, const record_map& records, const workspace_options& limits) {
    filetree::stamp_map before;
    for (const auto& [path, indexed] : records) {
        before[path] = {.mode = indexed.entry.type == store::kind::folder ? mode_t{S_IFDIR} : 0,
                        .size = indexed.entry.size};
    }
    filetree::tree_scan after{{}, found.incomplete};
    for (const auto* path : found.present) {
        after.stamps[*path] = before[*path];
    }
    for (const auto& candidate : found.candidates) {
        after.stamps[candidate.path] = change_stamp::of(candidate.status);
    }
    const auto plan = plan_changes(
        before, after,
        {.entries = limits.entries, .bytes = UINT64_MAX, .total_bytes = limits.bytes, .depth = limits.depth});
    if (plan.left_out.empty()) {
        return {};
    }
    std::erase_if(found.candidates, [&](const auto& candidate) { return !plan.to_fetch.contains(candidate.path); });
    found.present.clear();
    for (const auto& [path, indexed] : records) {
        found.present.push_back(&path);
    }
    return describe_left_out(plan.left_out, plan.held_back_deletions);
}

/// Adds an entry that a candidate has turned out to be. A change of the time alone is stored, and not reported.
void add_to_scan(change_scan& scan, const record_map& records, std::string path, record current) {
    const auto indexed = records.find(path);
    if (indexed == records.end()) {
        scan.report.created.push_back(path);
    } else if (const auto& old = indexed->second.entry; old == current.entry) {
        scan.touched.insert_or_assign(std::move(path), std::move(current));
        return;
    } else if (!same_content(old, current.entry) || old.type != current.entry.type ||
               (old.mode && old.mode != current.entry.mode)) {
        scan.report.modified.push_back(path);
    }
    scan.changed.insert_or_assign(std::move(path), std::move(current));
}

/// Returns the file system's time, after waiting for its next tick if enough bytes have changed in the current one.
std::uint64_t time_before_reading(const std::vector<change_candidate>& candidates, const descriptor& clock_folder) {
    const auto now_ns = file_system_now(clock_folder);
    std::uint64_t recent_bytes = 0;
    for (const auto& candidate : candidates) {
        const auto stamp = change_stamp::without_mode(candidate.status);
        recent_bytes += stamp.changed_ns == now_ns ? stamp.size : 0;
    }
    return recent_bytes >= min_bytes_to_await_tick ? file_system_time_after(clock_folder, now_ns) : now_ns;
}

} // namespace

void change_scan::note_unsteady(path_resolver& tree, const std::string& path) {
    if (tree.status(path)) {
        unsteady.push_back(path);
    }
}

void change_scan::keep_deleted_entries() {
    std::erase_if(report.deleted, [&](std::string_view path) {
        for (path = parent_of(path); !path.empty(); path = parent_of(path)) {
            if (const auto above = changed.find(std::string{path});
                above != changed.end() && above->second.entry.type != store::kind::folder) {
                return false;
            }
        }
        return true;
    });
}

change_scan scan_for_changes(path_resolver& tree, const record_map& records, const workspace_options& limits,
                             const descriptor* clock_folder, bool processes_running) {
    change_scan scan;
    scan.root_stamp = stamp_of(tree.root());
    auto found = compare_stamps(tree, records, limits, processes_running);
    if (!found.incomplete.empty() || !found.size.fits({limits.entries, limits.bytes})) {
        scan.left_out = fit_to_limits(found, records, limits);
    }
    auto& [candidates, present, skipped, linked, size, incomplete] = found;

    const auto now_ns =
        clock_folder != nullptr && !candidates.empty() ? time_before_reading(candidates, *clock_folder) : 0;
    for (auto& [path, status, known] : candidates) {
        record current;
        try {
            current = known != nullptr ? record{with_metadata(known->entry, status), known->stamp}
                                       : read_record(tree, path, status, now_ns);
        } catch (const entry_changed&) {
            if (!processes_running) {
                throw;
            }
            scan.note_unsteady(tree, path);
            continue;
        }
        if (processes_running && known == nullptr) {
            current.provisional_stamp = std::exchange(current.stamp, {});
        }
        add_to_scan(scan, records, std::move(path), std::move(current));
    }
    if (present.size() != records.size()) {
        std::ranges::sort(present);
        for (const auto& [path, indexed] : records) {
            if (!std::ranges::binary_search(present, &path)) {
                scan.report.deleted.push_back(path);
            }
        }
    }
    for (const auto& [file, paths] : linked) {
        if (paths.size() > 1 &&
            std::ranges::any_of(paths, [&](const auto& path) { return scan.changed.contains(path); })) {
            scan.report.hard_links.insert(scan.report.hard_links.end(), paths.begin(), paths.end());
        }
    }
    auto& report = scan.report;
    report.skipped = std::move(skipped);
    for (auto* paths : {&report.created, &report.modified, &report.deleted, &report.skipped, &report.hard_links}) {
        std::ranges::sort(*paths);
    }
    return scan;
}

} // namespace cofferdam::workspace
