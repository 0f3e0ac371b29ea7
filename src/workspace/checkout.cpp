#include "workspace/checkout.hpp"

#include "base/digest.hpp"
#include "base/text.hpp"
#include "engine/spec.hpp"
#include "filetree/conflict_name.hpp"
#include "filetree/file_times.hpp"
#include "posix/files.hpp"
#include "posix/paths.hpp"

#include <algorithm>
#include <cstdio>
#include <ranges>

#include <fcntl.h>

namespace cofferdam::workspace {
namespace {

bool is_folder_entry(const store::entry& entry) {
    return entry.type == store::kind::folder;
}

/// Gives an entry of `folder` the mode and the time of `entry`, as far as that has them. It follows no link.
bool set_metadata(int folder, const char* name, const store::entry& entry) {
    const bool is_folder = is_folder_entry(entry);
    const auto mode = (entry.mode.value_or(0) & (is_folder ? 03777U : 0777U)) | least_permissions(is_folder);
    const auto times = filetree::modification_time(entry.modified_ns.value_or(0), 1'000'000'000);
    return (!entry.mode || entry.type == store::kind::link ||
            ::fchmodat(folder, name, mode, AT_SYMLINK_NOFOLLOW) == 0) &&
           (!entry.modified_ns || ::utimensat(folder, name, times.data(), AT_SYMLINK_NOFOLLOW) == 0);
}

} // namespace

void chown_to_command_user(const descriptor& folder, const char* name, std::string_view path) {
    if (::geteuid() == 0 && ::fchownat(folder.get(), name, default_user, default_user, AT_SYMLINK_NOFOLLOW) != 0) {
        throw_errno("change the owner of", path);
    }
}

std::map<std::string, std::string> checkout::apply(const store::tree& target) {
    if (::unlinkat(options_.staging_folder->get(), options_.staged_name.c_str(), 0) != 0) {
        ::unlinkat(options_.staging_folder->get(), options_.staged_name.c_str(), AT_REMOVEDIR);
    }
    remove_obsolete_entries(target);
    for (const auto& [path, entry] : target) {
        update_entry(path, entry);
        // The record gets no stamp here, so that the next sync reads any file that this checkout has not written.
        if (const auto old = index_.records().find(path); old == index_.records().end() || old->second.entry != entry) {
            index_.put(path, {entry, {}});
        }
    }
    for (const auto& folder : std::set{rebuilt_folders_}) {
        for (auto next = target.lower_bound(folder); next != target.end() && next->first.starts_with(folder); ++next) {
            if (within(next->first, folder) && !tree_.status(next->first)) {
                write_entry(next->first, next->second);
            }
        }
    }
    update_folder_metadata(target);
    record_stamps();
    return std::move(conflicts_);
}

void checkout::recover(const record_map& target) {
    std::vector<std::string> removed;
    for (const auto& [path, old] : index_.records()) {
        if (const auto target_record = target.find(path);
            (target_record == target.end() || !same_content(target_record->second.entry, old.entry)) &&
            !tree_.status(path)) {
            removed.push_back(path);
        }
    }
    for (const auto& path : removed) {
        index_.erase(path);
    }
    for (const auto& [path, target_record] : target) {
        if (const auto old = index_.records().find(path);
            old != index_.records().end() && same_content(old->second.entry, target_record.entry)) {
            continue;
        }
        if (const auto status = tree_.status(path); status && matches_record(path, *status, target_record)) {
            // A folder gets its mode last, so the record must not claim it yet.
            index_.put(path, {{target_record.entry.type, target_record.entry.size, target_record.entry.content}, {}});
        }
    }
}

bool checkout::matches_record(const std::string& path, const struct stat& status, const record& expected) {
    if (is_folder_entry(expected.entry) || S_ISDIR(status.st_mode) || !kind_of(status)) {
        return kind_of(status) == expected.entry.type;
    }
    const auto stamp = change_stamp::without_mode(status);
    return stamp == expected.stamp || (stamp.size == expected.entry.size &&
                                       same_content(read_record(tree_, path, status, 0).entry, expected.entry));
}

void checkout::remove_obsolete_entries(const store::tree& target) {
    std::vector<std::string> paths;
    for (const auto& [path, old] : index_.records()) {
        const auto target_entry = target.find(path);
        if (target_entry == target.end() || is_folder_entry(target_entry->second) != is_folder_entry(old.entry)) {
            paths.push_back(path);
        }
    }
    // In descending order, a folder's entries come before the folder.
    std::ranges::sort(paths, std::greater{});
    for (const auto& path : paths) {
        const auto& old = index_.records().at(path);
        if (const auto status = tree_.status(path); status && matches_record(path, *status, old)) {
            if (is_folder_entry(old.entry)) {
                tree_.close_subfolders();
            }
            const auto& parent = *tree_.parent(path);
            const auto try_remove = [&] {
                return ::unlinkat(parent.get(), leaf_of(path), is_folder_entry(old.entry) ? AT_REMOVEDIR : 0) == 0 ||
                       errno == ENOTEMPTY;
            };
            if (!try_remove() && !(tree_.make_writable_if_denied(parent) && try_remove())) {
                throw_errno("remove", path);
            }
        } else if (status && !target.contains(path) && !is_folder_entry(old.entry) && !S_ISDIR(status->st_mode)) {
            // The folder has an edit of a file that the store has deleted.
            set_aside(path);
        }
        index_.erase(path);
    }
}

void checkout::update_entry(const std::string& path, const store::entry& entry) {
    const auto found = index_.records().find(path);
    const auto* old = found != index_.records().end() ? &found->second : nullptr;
    const bool same_in_store = old != nullptr && same_content(old->entry, entry);
    const auto status = tree_.status(path);
    if (same_in_store && !options_.distrust_disk && (status ? old->entry == entry : options_.keep_deletions)) {
        return;
    }
    const bool unedited = status && old != nullptr && matches_record(path, *status, *old);
    if (unedited ? same_in_store : status && matches_record(path, *status, {entry, {}})) {
        update_metadata(path, entry, old);
        return;
    }
    if (same_in_store && !options_.distrust_disk && (status || is_obstructed(path))) {
        // Only the folder has changed what is there.
        return;
    }
    if (status && !unedited) {
        set_aside(path);
    } else if (!status && old != nullptr && options_.keep_deletions) {
        conflicts_.try_emplace(path);
    }
    make_parents(path);
    write_entry(path, entry);
}

bool checkout::is_obstructed(const std::string& path) {
    const std::string parent_path{parent_of(path)};
    return tree_.parent(path) == nullptr && (tree_.status(parent_path) || is_obstructed(parent_path));
}

void checkout::set_aside(const std::string& path) {
    tree_.close_subfolders();
    const auto& parent = *tree_.parent(path);
    const auto name = filetree::conflict_name(leaf_of(path), conflict_tag_);
    const auto try_rename = [&] { return ::renameat(parent.get(), leaf_of(path), parent.get(), name.c_str()) == 0; };
    if (!try_rename() && !(tree_.make_writable_if_denied(parent) && try_rename())) {
        throw_errno("keep the unsynced version of", path);
    }
    conflicts_[path] = path.substr(0, path.rfind('/') + 1) + name;
}

void checkout::make_parents(const std::string& path) {
    if (tree_.parent(path) != nullptr) {
        return;
    }
    const std::string parent_path{parent_of(path)};
    if (tree_.status(parent_path)) {
        set_aside(parent_path);
        rebuilt_folders_.insert(parent_path);
    }
    make_parents(parent_path);
    write_entry(parent_path, {store::kind::folder, 0, {}});
}

/// The entry on disk has the right content. It keeps a mode or a time that only the folder has changed.
void checkout::update_metadata(const std::string& path, const store::entry& entry, const record* old) {
    auto changes = entry;
    if (old != nullptr && old->entry.type == entry.type && old->entry.mode == entry.mode) {
        if (old->entry.modified_ns == entry.modified_ns) {
            return;
        }
        changes.mode.reset();
    } else if (const auto status = tree_.status(path); status && !entry.mode && kind_of(*status) != entry.type) {
        // An entry without a mode still says whether it is executable.
        changes.mode = entry.type == store::kind::executable ? status->st_mode | 0111U : status->st_mode & ~0111U;
    }
    if (!is_folder_entry(entry)) {
        apply_metadata(path, changes);
    } else if (changes.mode) {
        folders_needing_mode_.insert(path);
    }
}

/// This comes last, since a change to a folder's entries sets its time, and its mode may forbid such changes.
void checkout::update_folder_metadata(const store::tree& target) {
    for (const auto& [path, entry] : std::views::reverse(target)) {
        const auto status = is_folder_entry(entry) ? tree_.status(path) : std::nullopt;
        if (!status || !S_ISDIR(status->st_mode) || with_metadata({}, *status) == entry) {
            continue;
        }
        auto changes = entry;
        if (options_.keep_deletions && !folders_needing_mode_.contains(path)) {
            changes.mode.reset();
        }
        apply_metadata(path, changes);
    }
}

void checkout::apply_metadata(const std::string& path, const store::entry& entry) {
    if (!set_metadata(tree_.parent(path)->get(), leaf_of(path), entry)) {
        throw_errno("set the mode and the time of", path);
    }
}

void checkout::stage_entry(const std::string& path, const store::entry& entry) {
    const int staging = options_.staging_folder->get();
    const char* name = options_.staged_name.c_str();
    if (!entry.is_file()) {
        if ((is_folder_entry(entry) ? ::mkdirat(staging, name, entry.mode.value_or(0777) | S_IRWXU)
                                    : ::symlinkat(entry.content.c_str(), staging, name)) != 0) {
            throw_errno("make", path);
        }
        return;
    }
    const mode_t mode = entry.mode.value_or(entry.type == store::kind::executable ? 0777 : 0666) & 0777U;
    const descriptor file{::openat(staging, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode)};
    if (!file) {
        throw_errno("make", path);
    }
    sha256 digest;
    store_.read_content(entry.content, [&](std::string_view part) {
        digest.add(part);
        write_whole(file, part, path);
    });
    if (digest.finish() != entry.content) {
        throw std::runtime_error{"the store's content for " + quote(path) + " is damaged or missing"};
    }
}

void checkout::write_entry(const std::string& path, const store::entry& entry) {
    stage_entry(path, entry);
    if (options_.for_commands) {
        chown_to_command_user(*options_.staging_folder, options_.staged_name.c_str(), path);
    }
    if (is_folder_entry(entry)) {
        folders_needing_mode_.insert(path);
    } else if (!set_metadata(options_.staging_folder->get(), options_.staged_name.c_str(), entry)) {
        throw_errno("set the mode and the time of", path);
    }
    const auto* parent = tree_.parent(path);
    const auto try_rename = [&] {
        const int staging = options_.staging_folder->get();
        return ::renameat(staging, options_.staged_name.c_str(), parent->get(), leaf_of(path)) == 0;
    };
    if (parent == nullptr || (!try_rename() && !(tree_.make_writable_if_denied(*parent) && try_rename()))) {
        throw_errno("write", path);
    }
    paths_to_stamp_.insert(path);
}

void checkout::record_stamps() {
    // Every folder is stamped too, since their stamps tell the next checkout that nothing is missing.
    for (const auto& [path, indexed] : index_.records()) {
        if (is_folder_entry(indexed.entry)) {
            paths_to_stamp_.insert(path);
        }
    }
    std::vector<std::pair<const std::string*, change_stamp>> stamps;
    std::uint64_t newest_ns = 0;
    for (const auto& path : paths_to_stamp_) {
        const auto status = tree_.status(path);
        stamps.emplace_back(&path, status ? change_stamp::without_mode(*status) : change_stamp{});
        newest_ns = std::max(newest_ns, stamps.back().second.changed_ns);
    }
    const auto now_ns = file_system_time_after(*options_.staging_folder, newest_ns);
    for (const auto& [path, stamp] : stamps) {
        const auto indexed = index_.records().find(*path);
        if (indexed != index_.records().end() && stamp != indexed->second.stamp) {
            index_.put(*path, {indexed->second.entry, stamp.changed_ns < now_ns ? stamp : change_stamp{}});
        }
    }
    index_.header.root_stamp = stamp_of(tree_.root());
}

} // namespace cofferdam::workspace
