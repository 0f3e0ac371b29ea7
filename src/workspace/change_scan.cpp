#include "workspace/change_scan.hpp"

#include "base/digest.hpp"
#include "base/failure.hpp"
#include "base/text.hpp"
#include "filetree/tree_walker.hpp"
#include "posix/files.hpp"

#include <algorithm>

namespace cofferdam::workspace {
namespace {

/// Files that changed in the current tick of the clock get no stamp, so the next sync reads them again. Below this many
/// bytes, that is quicker than waiting for the next tick.
constexpr std::uint64_t min_bytes_to_await_tick = 256UL << 10U;

/// An entry that must be read to tell whether it has changed.
struct change_candidate {
    std::string path;
    struct stat status;
};

/// What the metadata of a tree shows, before any file is read.
struct stamp_comparison {
    std::vector<change_candidate> candidates;
    std::vector<const std::string*> present; ///< The keys of the records that have an entry on disk.
    std::vector<std::string> skipped;
    std::map<std::pair<dev_t, ino_t>, std::vector<std::string>> linked; ///< The paths of each file that has several.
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

stamp_comparison compare_stamps(const path_resolver& tree, const record_map& records, const workspace_options& limits,
                                bool processes_running) {
    stamp_comparison result;
    result.present.reserve(records.size());
    limit_counter counter{limits};
    filetree::tree_walker walker{tree.root().get(), {.folder_permissions = tree.folder_permissions()}};
    while (const auto event = walker.next()) {
        if (event != filetree::walk_event::entry) {
            check_walk_event(*event, walker);
            continue;
        }
        const auto& path = walker.path();
        const auto status = walker.status();
        if (!status) {
            if (errno != ENOENT) {
                throw_errno("look at", path);
            }
            continue;
        }
        const auto kind = kind_of(*status);
        const bool is_folder = kind == store::kind::folder;
        counter.add(path, walker.depth(), is_folder ? 0 : static_cast<std::uint64_t>(status->st_size));
        if (!kind) {
            result.skipped.push_back(path);
            continue;
        }
        if (!is_folder && status->st_nlink > 1) {
            result.linked[{status->st_dev, status->st_ino}].push_back(path);
        }
        const auto indexed = records.find(path);
        if (indexed != records.end()) {
            result.present.push_back(&indexed->first);
        }
        if (indexed == records.end() || !stamp_matches(indexed->second, *status, processes_running) ||
            indexed->second.entry.type != kind) {
            result.candidates.push_back({path, *status});
        }
        if (is_folder) {
            walker.enter_later();
        }
    }
    return result;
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

/// Stores a file's content, and checks its hash again: tenants share content by its hash, so the two must match.
void store_file_content(store::transaction& transaction, path_resolver& tree, const std::string& path,
                        const store::entry& entry) {
    const auto file = tree.open_file(path);
    std::string block(std::min<std::uint64_t>(entry.size, 256UL << 10U), '\0');
    sha256 digest;
    auto bytes_left = entry.size;
    transaction.add_content(entry.content, [&] {
        const auto part_size = std::min<std::uint64_t>(bytes_left, block.size());
        const auto part = read_part(file, std::span{block}.first(part_size), path);
        digest.add(part);
        bytes_left -= part.size();
        return part;
    });
    if (digest.finish() != entry.content) {
        throw std::runtime_error{quote(path) + " changed while it was read"};
    }
}

} // namespace

void limit_counter::add(std::string_view path, std::size_t depth, std::uint64_t bytes) {
    const auto throw_over_limit = [&](std::uint64_t limit, std::string_view unit) {
        throw failure{errc::invalid_request, "the workspace is over its limit of " + std::to_string(limit) + ' ' +
                                                 std::string{unit} + ", at " + quote(path)};
    };
    if (depth > limits_.depth) {
        throw_over_limit(limits_.depth, "levels of depth");
    }
    if (++entries_ > limits_.entries) {
        throw_over_limit(limits_.entries, "files, folders and links");
    }
    if (bytes > limits_.bytes - bytes_) {
        throw_over_limit(limits_.bytes, "bytes");
    }
    bytes_ += bytes;
}

change_scan scan_for_changes(path_resolver& tree, const record_map& records, const workspace_options& limits,
                             const descriptor* clock_folder, bool processes_running) {
    change_scan scan;
    scan.root_stamp = stamp_of(tree.root());
    auto [candidates, present, skipped, linked] = compare_stamps(tree, records, limits, processes_running);

    const auto now_ns =
        clock_folder != nullptr && !candidates.empty() ? time_before_reading(candidates, *clock_folder) : 0;
    for (auto& [path, status] : candidates) {
        auto current = read_record(tree, path, status, now_ns);
        if (processes_running) {
            current.provisional_stamp = std::exchange(current.stamp, {});
        }
        const auto indexed = records.find(path);
        auto& group = indexed != records.end() && indexed->second.entry == current.entry ? scan.touched : scan.changed;
        group.insert_or_assign(std::move(path), std::move(current));
    }
    for (const auto& [path, current] : scan.changed) {
        (records.contains(path) ? scan.report.modified : scan.report.created).push_back(path);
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
    std::ranges::sort(scan.report.hard_links);
    scan.report.skipped = std::move(skipped);
    std::ranges::sort(scan.report.deleted);
    std::ranges::sort(scan.report.skipped);
    return scan;
}

std::string commit_changes(const change_scan& scan, path_resolver& tree, store& backing_store,
                           const std::string& tenant, const std::string& base_revision) {
    const auto transaction = backing_store.begin(tenant, base_revision);
    for (const auto& path : scan.report.deleted) {
        transaction->erase(path);
    }
    for (const auto& [path, current] : scan.changed) {
        if (current.entry.is_file() && !transaction->has_content(current.entry.content)) {
            store_file_content(*transaction, tree, path, current.entry);
        }
        transaction->put(path, current.entry);
    }
    return transaction->commit();
}

} // namespace cofferdam::workspace
