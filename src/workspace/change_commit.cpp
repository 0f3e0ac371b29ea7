#include "workspace/change_commit.hpp"

#include "base/digest.hpp"
#include "base/text.hpp"
#include "posix/files.hpp"
#include "posix/staged_file.hpp"

#include <algorithm>

namespace cofferdam::workspace {
namespace {

/// Passes a file's content to `consume`, and checks its hash again: tenants share content by its hash, so the two must
/// match. Throws `entry_changed` if they do not. A file that has only grown still has the scanned content.
void read_scanned_content(path_resolver& tree, const std::string& path, const store::entry& entry,
                          const std::function<void(const part_source&)>& consume) {
    const auto file = entry.size > 0 ? tree.open_file(path) : descriptor{};
    const auto next_part = parts_of(file, path, entry.size);
    sha256 digest;
    consume([&] {
        const auto part = next_part();
        digest.add(part);
        return part;
    });
    if (digest.finish() != entry.content) {
        throw entry_changed{path};
    }
}

bool lacks_content(store::transaction& transaction, const store::entry& entry) {
    return entry.is_file() && !transaction.has_content(entry.content);
}

void store_by_way_of(const descriptor& copy, path_resolver& tree, const std::string& path, const store::entry& entry,
                     store::transaction& transaction) {
    const auto rewind = [&] {
        if (::lseek(copy.get(), 0, SEEK_SET) != 0) {
            throw_errno("copy", path);
        }
    };
    rewind();
    read_scanned_content(tree, path, entry, [&](const part_source& next_part) {
        for (auto part = next_part(); !part.empty(); part = next_part()) {
            write_whole(copy, part, path);
        }
    });
    rewind();
    transaction.add_content(entry.content, parts_of(copy, path, entry.size));
}

} // namespace

void store_steady_content(change_scan& scan, path_resolver& tree, const record_map& records,
                          const descriptor& scratch_folder, store::transaction& transaction) {
    const staged_file copy{scratch_folder, 0600};
    if (!copy.file()) {
        throw std::system_error{errno, std::generic_category(), "cannot make a temporary file beside the workspace"};
    }
    std::erase_if(scan.changed, [&](const auto& changed) {
        const auto& [path, current] = changed;
        try {
            if (lacks_content(transaction, current.entry)) {
                store_by_way_of(copy.file(), tree, path, current.entry, transaction);
            }
            return false;
        } catch (const entry_changed&) {
            scan.note_unsteady(tree, path);
            return true;
        }
    });
    for (auto* paths : {&scan.report.created, &scan.report.modified}) {
        std::erase_if(*paths, [&](const auto& path) { return !scan.changed.contains(path); });
    }
    if (scan.unsteady.empty()) {
        return;
    }
    auto& warning = scan.report.warning;
    warning = "these kept changing, and are as of the last sync: " + one_line(join(scan.unsteady));
    if (!scan.report.deleted.empty() &&
        !std::ranges::all_of(scan.unsteady, [&](const auto& path) { return records.contains(path); })) {
        scan.keep_deleted_entries();
        warning += "; deleted files are kept too, since they may have been renamed to those";
    }
}

std::string commit_changes(const change_scan& scan, path_resolver& tree, store::transaction& transaction) {
    for (const auto& path : scan.report.deleted) {
        transaction.erase(path);
    }
    for (const auto& [path, current] : scan.changed) {
        if (const auto& entry = current.entry; lacks_content(transaction, entry)) {
            read_scanned_content(tree, path, entry,
                                 [&](const part_source& parts) { transaction.add_content(entry.content, parts); });
        }
        transaction.put(path, current.entry);
    }
    return transaction.commit();
}

} // namespace cofferdam::workspace
